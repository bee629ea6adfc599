//! CSV and its kin.

use encoding_rs::WINDOWS_1252;

use super::*;

fn reads_as_the_cart(forms: &[String]) {
    for form in forms {
        assert_eq!(transitions(&problem(""), form), CART, "{form}");
    }
}

fn with_header(header: &str) -> String {
    format!("{header}\n{}", csv().split_once('\n').unwrap().1)
}

#[test]
fn any_delimiter_decimal_mark_and_line_end() {
    let clean = csv();
    let quoted = edited(&clean, |_, fields| {
        fields.iter_mut().for_each(|field| *field = format!("\"{field}\""));
    });
    let mut forms = vec![quoted.replace('.', ","), quoted, clean.trim_end().to_owned()];
    for delimiter in [",", ", ", " , ", "\t", ";", "|", " ", "   "] {
        forms.push(clean.replace(',', delimiter));
    }
    for delimiter in [";", "\t"] {
        forms.push(clean.replace(',', delimiter).replace('.', ","));
    }
    forms.push(format!("sep=;\n{}", clean.replace(',', ";")));
    forms.extend(["\r\n", "\r", "\r\r\n", ",\n"].map(|end| clean.replace('\n', end)));
    reads_as_the_cart(&forms);
}

#[test]
fn any_encoding() {
    for name in ["Höhe (µm)", "Température (°C)", "T (°C)", "a (m/s²)", "Größe", "coût (€)"]
    {
        let text = csv().replacen(",x,", &format!(",{name},"), 1);
        let problem = parse(&VARIABLES.replace("\"x\"", &format!("\"x\", column = \"{name}\"")));
        let marked = format!("\u{feff}{text}");
        for bytes in [
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            WINDOWS_1252.encode(&text).0.into_owned(),
            marked.into_bytes(),
            text.into_bytes(),
        ] {
            assert_eq!(transitions(&problem, bytes), CART);
        }
    }
}

#[test]
fn titles_comments_blank_rows_and_extra_columns() {
    let clean = csv();
    let header = clean.lines().next().unwrap();
    let extra = |name: &str, value: &str| {
        edited(&clean, |line, fields| fields.insert(0, if line == 0 { name } else { value }.into()))
    };
    reads_as_the_cart(&[
        format!("Cart runs, March 2024\nrig,7\n\n{clean}"),
        format!("# x, v and u of the cart\n% 10 Hz\n{clean}# the end\n"),
        format!("# {clean}"),
        format!("# {}", clean.replace(',', " ")),
        clean.replace("\n1,0,", "\n\n,,,,,,,,,\n   \n# again\n1,0,"),
        clean.replace("\n1,0,", &format!("\n{header}\n1,0,")),
        clean.replacen('\n', "\n,s,m,m/s,N,,m,m/s,,\n", 1),
        extra("", "3"),
        extra("note", "\"wet, \"\"slow\"\"\ntrack\""),
        extra("note", "#N/A"),
        extra("\"a note\n(free)\"", "5\" nail"),
        format!("\"Cart\" runs, with a \"long pole\n{clean}"),
    ]);
}

#[test]
fn names_in_another_case_or_with_units() {
    reads_as_the_cart(&[
        csv().to_uppercase(),
        with_header(
            "Episode,Time (s), x [m], v (m/s),u,Reward,next x [m],Next V,terminated,timeout",
        ),
    ]);
    let twice = with_header("episode,time,x (m),v,u,reward,x (ft),w,terminal,truncated");
    refused(&problem(""), twice, &["`x` could be the column `x (m)` or `x (ft)`"]);
    let misspelt = csv().replace(",v,", ",vel,");
    refused(&problem(""), misspelt, &["no column `v`", "cart.toml:2", "`column`"]);
}

#[test]
fn a_file_without_a_header_is_never_guessed_at() {
    let text = without(&csv(), "episode time truncated");
    let (header, rows) = text.split_once('\n').unwrap();
    refused(&problem(""), rows, &["no header", "header = [\"x\", \"v\", \"u\""]);
    let named = problem(&format!("log.header = {:?}", Vec::from_iter(header.split(','))));
    assert_eq!(transitions(&named, rows), CART);
}

#[test]
fn flags_and_numbers_in_any_spelling() {
    let flags = |[no, yes]: [&str; 2]| {
        with_column(&csv(), "terminal", |_, flag| if flag == "1" { yes } else { no }.into())
    };
    let numbers = |write: fn(f64) -> String| {
        with_column(&csv(), "reward", |_, text| write(text.parse().unwrap()))
    };
    reads_as_the_cart(&[
        flags(["0.0", "1.0"]),
        flags(["False", "True"]),
        flags(["FALSE", "TRUE"]),
        flags(["", "yes"]),
        numbers(|r| format!("{r:.18e}")),
        numbers(|r| format!("{r:+E}")),
        numbers(|r| format!("[{r}]")),
        numbers(|r| r.to_string().replace('-', "−")),
    ]);
}

#[test]
fn a_mark_that_could_mean_two_things_must_be_stated() {
    let text = "x;v;u;reward;terminal\n1,250;2;1;7;1\n";
    assert_eq!(transitions(&problem("log.decimal = ','"), text)[0].0[0], 1.25);
    assert_eq!(transitions(&problem("log.decimal = '.'"), text)[0].0[0], 1250.0);
    refused(&problem(""), text.replace(';', "\t"), &["line 2", "`1,250`", "`decimal"]);
}

#[test]
fn actions_as_labels_or_as_their_positions() {
    let actions = |write: fn(usize) -> String| {
        with_column(&csv(), "u", |_, u| write((u.parse::<i32>().unwrap() + 1) as usize))
    };
    let problem = problem_with_labels();
    assert_eq!(transitions(&problem, actions(|k| LABELS[k].into())), labelled());
    assert_eq!(transitions(&problem, actions(|k| LABELS[k].to_uppercase())), labelled());
    assert_eq!(transitions(&problem, actions(|k| k.to_string())), labelled());
    refused(&problem, actions(|_| "brake".into()), &["line 2", "`brake`", "left, coast, right"]);
    refused(&problem, actions(|_| "True".into()), &["line 2", "`True`"]);
}

#[test]
fn times_as_seconds_or_as_timestamps() {
    let times = |write: fn(f64) -> String| {
        with_column(&csv(), "time", |_, time| write(time.parse().unwrap()))
    };
    for text in [
        csv(),
        times(|t| (1.7e9 + t).to_string()),
        times(|t| (45_352.5 + t).to_string()),
        times(|t| format!("2024-03-01T12:00:{t:06.3}Z")),
        times(|t| format!("01.03.2024 12:00:{t:04.1}")),
        times(|t| format!("12:00:{t:04.1}")),
    ] {
        assert_eq!(read(&problem(""), &text).unwrap().time_step(), Some(0.5), "{text}");
    }
    let days = times(|t| (45_352.5 + t / 86_400.0).to_string());
    refused(&problem(""), &days, &["count days", "`dt`"]);
    assert_eq!(transitions(&problem("log.dt = 0.5"), days), CART);
}

#[test]
fn a_bad_row_is_refused_at_its_line() {
    let titled = format!("# a title\n\n{}", csv());
    for (old, new, phrases) in [
        ("-1,0.25,", "-1,,", ["line 7", "`v` is missing"]),
        ("-1,0.25,", "-1,NaN,", ["line 7", "`v` is missing"]),
        ("-1,0.25,", "-1,-inf,", ["line 7", "`v` is infinite"]),
        ("-1,0.25,", "-1,1e999,", ["line 7", "`v` is infinite"]),
        ("-1,0.25,", "-1,fast,", ["line 7", "`fast`, which is not a number"]),
        ("-1,0.25,", "-1,", ["line 7", "9 fields, and not 10"]),
        ("-1,0.25,", "-1,0,25,", ["line 7", "11 fields, and not 10"]),
        ("-1,0.25,", "-1,\"0.25,", ["line 7", "quote"]),
        ("0.25,1,", "0.25,0.5,", ["line 7", "not among the values of `u`"]),
        ("0.75,0,0\n", "0.75,2,0\n", ["line 7", "not a flag"]),
        ("3.5", "", ["line 9", "`reward` is missing"]),
        ("0.625", "", ["line 8", "`v_next` is missing"]),
        ("\n0,0,0.5,", "\n#N/A,0,0.5,", ["line 4", "`episode` is missing"]),
        ("\n0,0,0.5,", "\n0,0,\"0.5,", ["line 4", "quote"]),
    ] {
        assert!(titled.contains(old), "{old}");
        refused(&problem(""), titled.replace(old, new), &phrases);
    }
}

#[test]
fn what_is_no_log_is_named() {
    for (contents, phrase) in [
        (&b""[..], "empty"),
        (b"x,v,u,reward\n\n", "empty"),
        (b"x,v,u,reward\n1,2,0,3\n", "no steps"),
        (b"x,v,u\n1,2,0\n3,4,0\n", "no `reward`"),
        (b"\x1f\x8b\x08\0", "gzipped"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"\x80\x04\x95\0\0", "not text"),
    ] {
        refused(&problem(""), contents, &[phrase]);
    }
}

#[test]
fn a_file_of_many_batches_keeps_its_rows_and_its_line_numbers() {
    const ROWS: usize = 120_000;
    let row = |k| format!("{k}.5,\"two\r\nlines, as a note of some length\",-{k},1,0,7,8\r\n");
    let text =
        "x,note,v,u,reward,x_next,v_next\r\n".to_owned() + &String::from_iter((0..ROWS).map(row));
    let expected = (0..ROWS).map(|k| ([k as f64 + 0.5, -(k as f64), 1.0, 0.0], Some([7.0, 8.0])));
    assert!(transitions(&problem(""), &text).into_iter().eq(expected));
    refused(&problem(""), text + "1,,,1,0,7,8", &[&format!("line {}", 2 * ROWS + 2)]);
}

#[test]
fn rounding_is_allowed_for() {
    let rounding = |write: fn(f64) -> String| {
        let text = with_column(&csv(), "x", |row, _| write((row as f64 + 2.0).sqrt() + 0.1));
        read(&problem(""), text).unwrap().state_noise(Default::default())
    };
    assert_eq!(rounding(|x| x.to_string()), 0.0);
    assert!((5e-5..6e-5).contains(&rounding(|x| format!("{x:.4}"))));
    // Between 2 and 4, a float32 is off by up to 2^-23.
    assert!((2_f64.powi(-23)..3e-7).contains(&rounding(|x| f64::from(x as f32).to_string())));
    assert!((2_f64.powi(-23)..5e-7).contains(&rounding(|x| (x as f32).to_string())));
}
