//! Cutting a grid into blocks of whole lines, small enough to evaluate in the cache.

const BLOCK_POINTS: usize = 1 << 15;

/// A product of coordinates, in the grid's order of axes, that holds consecutive lines.
pub struct Block<'a> {
    pub axes: Vec<&'a [f64]>,
    inner: usize,
}

/// The blocks that cover the `wanted` axes, with one coordinate standing for each other axis.
pub fn blocks<'a>(coordinates: &'a [Vec<f64>], inner: usize, wanted: &[bool]) -> Vec<Block<'a>> {
    let keep = |(axis, &wanted): (&'a Vec<f64>, &bool)| if wanted { &axis[..] } else { &axis[..1] };
    let mut blocks =
        vec![Block { axes: coordinates.iter().zip(wanted).map(keep).collect(), inner }];
    for axis in (0..coordinates.len()).filter(|&axis| axis != inner) {
        let (points, along) = (blocks[0].points(), blocks[0].axes[axis]);
        if points <= BLOCK_POINTS {
            break;
        }
        let size = (BLOCK_POINTS / (points / along.len())).max(1);
        let split = |block: Block<'a>| {
            along.chunks(size).map(move |part| {
                let mut axes = block.axes.clone();
                axes[axis] = part;
                Block { axes, inner }
            })
        };
        blocks = blocks.into_iter().flat_map(split).collect();
    }
    blocks
}

impl Block<'_> {
    pub fn points(&self) -> usize {
        self.axes.iter().map(|axis| axis.len()).product()
    }

    pub fn length(&self) -> usize {
        self.axes[self.inner].len()
    }

    pub fn lines(&self) -> usize {
        self.points() / self.length()
    }

    /// The distance between the points of one line.
    pub fn stride(&self) -> usize {
        self.axes[self.inner + 1..].iter().map(|axis| axis.len()).product()
    }

    /// One line of a table over the block.
    pub fn line<'t, T: Copy>(&self, line: usize, table: &'t [T]) -> impl Iterator<Item = T> + 't {
        let (stride, length) = (self.stride(), self.length());
        let first = line / stride * stride * length + line % stride;
        (0..length).map(move |place| table[first + place * stride])
    }

    pub fn state(&self, mut point: usize) -> Vec<f64> {
        let mut state = vec![0.0; self.axes.len()];
        for (x, axis) in state.iter_mut().zip(&self.axes).rev() {
            *x = axis[point % axis.len()];
            point /= axis.len();
        }
        state
    }
}
