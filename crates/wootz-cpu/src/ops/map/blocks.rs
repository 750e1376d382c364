//! Cuts a shape into blocks, and finds each operand's part of one.
//!
//! The rows are cut into *groups*, and the positions in a row into *pieces*. A block is one piece of each row of a
//! group. A plain map counts as rows of one element, so its blocks are its groups.

use smallvec::SmallVec;
use wootz_backend::task::map::{Kind, Map, Strides};

use crate::threads::Cut;

/// The most elements in a block. On Zen 3, layer norm and AdamW take a fifth longer with half as many, or twice.
pub(super) const BLOCK: usize = 1024;
/// The most elements in a group whose values are kept from one pass to the next.
pub(super) const CACHED: usize = 1 << 18;
/// The runs of a block when an input is transposed, so that each of its cache lines is used up at once.
const TRANSPOSED_RUNS: usize = 16;
/// Runs that are shorter than this are moved element by element.
const SHORT: usize = 8;
/// The fewest interleaved rows that are cut out of more: two cache lines of `f32`.
const NARROWEST: usize = 32;

/// What an operand or a value varies with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Uniform,
    Row,
    Element,
    /// Only the position in the row: a sum over all the rows.
    Column,
}

/// A box's elements in row-major order, as how many runs there are and their length.
pub(super) type Runs = [usize; 2];

pub(super) struct Blocks {
    pub groups: Tiling,
    pub pieces: Tiling,
    /// Whether a block holds one position of each row and then the next, rather than one row after another.
    pub is_interleaved: bool,
    /// For the operands, then the ramps.
    pub scopes: Vec<Scope>,
    pub walks: Vec<Walk>,
}

impl Blocks {
    pub(super) fn of_map(map: &Map) -> Self {
        let (last, mut axes): (_, Vec<usize>) = (map.shape.len() - 1, (0..map.shape.len()).collect());
        let across = (map.operands.iter())
            .filter(|operand| operand.strides[last] > 1 && map.shape[last] > BLOCK / TRANSPOSED_RUNS)
            .find_map(|operand| operand.strides[..last].iter().position(|&stride| stride == 1));
        let mut longest = BLOCK;
        if let Some(axis) = across {
            axes[axis..last].rotate_left(1);
            longest /= map.shape[axis].min(TRANSPOSED_RUNS);
        }
        let scopes = scopes(map, map.shape.len(), |_| Scope::Row);
        Self::new(map, scopes, Tiling::new(map, &axes, longest, BLOCK), Tiling::new(map, &[], 1, 1), false)
    }

    /// For the last two of three axes, in patches of `width` columns. Also gives a block's rows and columns.
    pub(super) fn of_patches(map: &Map, width: usize) -> (Self, Runs) {
        let columns = Cut { len: map.shape[2], size: Cut::at_most(width, BLOCK, 16).size };
        // A long run is better used where it lies than gathered with others.
        let is_alone = columns.count() > 1 && columns.size >= BLOCK / 4;
        let rows = Cut::at_most(map.shape[1], if is_alone { 1 } else { BLOCK / columns.size }, 1);
        let (groups, scopes) = (Tiling::of(map, [(1, rows), (2, columns)]), scopes(map, 3, |_| Scope::Row));
        (Self::new(map, scopes, groups, Tiling::of(map, []), false), [rows.size, columns.size])
    }

    /// The blocks follow the memory of the largest operand. `revisits` says whether there is more than one pass.
    pub(super) fn of_rows(map: &Map, kept: usize, scopes: Vec<Scope>, revisits: bool) -> Self {
        let moves = |strides: &Strides, axis: usize| strides[axis] > 0 && map.shape[axis] > 1;
        let size = |strides: &&Strides| -> usize {
            (0..strides.len()).filter(|&axis| moves(strides, axis)).map(|axis| map.shape[axis]).product()
        };
        let largest = map.operands.iter().map(|operand| &operand.strides).max_by_key(size);
        let largest = largest.expect("a program has an output");
        let mut axes: Vec<usize> = (0..map.shape.len()).collect();
        axes.sort_by_key(|&axis| (moves(largest, axis), std::cmp::Reverse(largest[axis])));
        let innermost = axes[axes.len() - 1];
        let (across, along): (Vec<usize>, Vec<usize>) = axes.iter().partition(|&&axis| axis < kept);

        let len: usize = map.shape[kept..].iter().product();
        if innermost < kept && map.shape[innermost].saturating_mul(len) >= BLOCK / 4 {
            // Values are kept for narrow groups, unless even those would not fit.
            let narrows = revisits && len <= CACHED / NARROWEST || scopes.contains(&Scope::Column);
            let width = if narrows { (CACHED / 4 / len / 16 * 16).clamp(NARROWEST, BLOCK) } else { BLOCK };
            let groups = Tiling::new(map, &across, width, 1);
            let room = BLOCK / groups.most();
            return Self::new(map, scopes, groups, Tiling::new(map, &along, room, room), true);
        }
        // Where short runs of neighbouring rows alternate, as small images' channels do, a block is one run of each.
        let alternates = matches!(axes[..], [.., outer, inner] if outer < kept && inner >= kept && moves(largest, outer))
            && map.shape[innermost] <= BLOCK / 2;
        let (room, runs) =
            if alternates { (BLOCK / map.shape[innermost], 1) } else { ((BLOCK / len).max(1), BLOCK) };
        Self::new(
            map,
            scopes,
            Tiling::new(map, &across, room, room),
            Tiling::new(map, &along, BLOCK, runs),
            false,
        )
    }

    fn new(map: &Map, scopes: Vec<Scope>, groups: Tiling, pieces: Tiling, is_interleaved: bool) -> Self {
        let walk = |(strides, &scope): (&Strides, &Scope)| {
            let tilings: &[&Tiling] = match scope {
                Scope::Uniform => &[],
                Scope::Row => &[&groups],
                Scope::Element if is_interleaved => &[&pieces, &groups],
                Scope::Element => &[&groups, &pieces],
                Scope::Column => &[&pieces],
            };
            let axes = tilings.iter().flat_map(|tiling| &tiling.axes);
            Walk::new(scope, &axes.map(|axis| (axis.cut, strides[axis.index])).collect::<Vec<_>>())
        };
        let walks = all_strides(map).zip(&scopes).map(walk).collect();
        Self { groups, pieces, is_interleaved, scopes, walks }
    }

    /// The most elements that a value has at once.
    pub(super) fn most(&self, scope: Scope) -> usize {
        match scope {
            Scope::Row => self.groups.most(),
            Scope::Column => self.pieces.most(),
            Scope::Uniform | Scope::Element => self.groups.most() * self.pieces.most(),
        }
    }

    /// The shape of the first group, or of the first block.
    pub(super) fn largest(&self, scope: Scope) -> Runs {
        let group = self.groups.first().runs;
        if scope == Scope::Row { group } else { self.runs(group, self.pieces.first().runs) }
    }

    /// Whether an operand's memory can stand in for a register.
    pub(super) fn lies_as_computed(&self, map: &Map, operand: usize) -> bool {
        let dtype = map.operands[operand].dtype;
        self.walks[operand].is_packed && Kind::of(dtype).dtype() == dtype
    }

    /// The block where a group and a piece meet.
    #[inline]
    pub(super) fn runs(&self, group: Runs, piece: Runs) -> Runs {
        let (outer, inner) = if self.is_interleaved { (piece, group) } else { (group, piece) };
        [outer[0] * outer[1] * inner[0], inner[1]]
    }
}

pub(super) fn all_strides(map: &Map) -> impl Iterator<Item = &Strides> {
    map.operands.iter().map(|operand| &operand.strides).chain(&map.ramps)
}

/// The scope of each operand and ramp.
pub(super) fn scopes(map: &Map, kept: usize, output: impl Fn(usize) -> Scope) -> Vec<Scope> {
    let scope = |(walk, strides): (usize, &Strides)| match (0..strides.len())
        .rfind(|&axis| strides[axis] > 0 && map.shape[axis] > 1)
    {
        _ if walk < map.results.len() => output(walk),
        None => Scope::Uniform,
        Some(axis) if axis < kept => Scope::Row,
        Some(_) => Scope::Element,
    };
    all_strides(map).enumerate().map(scope).collect()
}

/// Some axes of a shape, cut into boxes. The runs of a smaller box are the first runs of a larger one.
pub(super) struct Tiling {
    /// Outermost first.
    axes: Vec<Axis>,
    walks: usize,
}

struct Axis {
    /// Its place in the shape.
    index: usize,
    cut: Cut,
    /// For each walk, the distance between boxes.
    jumps: Vec<usize>,
}

/// One box of a [`Tiling`].
pub(super) struct Tile {
    at: SmallVec<[usize; 8]>,
    pub runs: Runs,
    /// Its first element in each walk.
    pub offsets: SmallVec<[usize; 16]>,
}

impl Tiling {
    /// Boxes with runs of at most `longest` elements, as many of them as fit in `room`.
    fn new(map: &Map, axes: &[usize], longest: usize, mut room: usize) -> Self {
        // Axes are taken whole from the innermost on, until one has to be cut. If that is the innermost, the next may
        // be cut too.
        let mut cuts = Vec::with_capacity(axes.len());
        for &index in axes.iter().rev() {
            let (len, is_innermost) = (map.shape[index], cuts.is_empty());
            let unit = if longest >= NARROWEST { 16 } else { 1 };
            let cut = match is_innermost {
                true if len > longest => Cut::at_most(len, longest / unit * unit, unit),
                true => Cut::at_most(len, longest, 1),
                false => Cut::at_most(len, room, 1),
            };
            room = if cut.count() > 1 && !is_innermost { 1 } else { (room / cut.size).max(1) };
            cuts.insert(0, (index, cut));
        }
        Self::of(map, cuts)
    }

    /// From some axes with their cuts, outermost first.
    fn of(map: &Map, cuts: impl IntoIterator<Item = (usize, Cut)>) -> Self {
        let axis = |(index, cut): (usize, Cut)| Axis {
            index,
            cut,
            jumps: all_strides(map).map(|strides| cut.size * strides[index]).collect(),
        };
        Self { axes: cuts.into_iter().map(axis).collect(), walks: all_strides(map).count() }
    }

    pub(super) fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.cut.count()).product()
    }

    /// The elements in the first box, which is the largest.
    pub(super) fn most(&self) -> usize {
        self.axes.iter().map(|axis| axis.cut.size).product()
    }

    /// How far a walk usually moves from one box to the next.
    pub(super) fn jump(&self, walk: usize) -> usize {
        self.axes.iter().rfind(|axis| axis.cut.count() > 1).map_or(0, |axis| axis.jumps[walk])
    }

    pub(super) fn first(&self) -> Tile {
        let (at, offsets) = (SmallVec::from_elem(0, self.axes.len()), SmallVec::from_elem(0, self.walks));
        let mut tile = Tile { at, runs: [1, 1], offsets };
        self.measure(&mut tile);
        tile
    }

    pub(super) fn seek(&self, tile: &mut Tile, mut index: usize) {
        tile.offsets.fill(0);
        for (at, Axis { cut, jumps, .. }) in tile.at.iter_mut().zip(&self.axes).rev() {
            (index, *at) = if index == 0 { (0, 0) } else { (index / cut.count(), index % cut.count()) };
            tile.offsets.iter_mut().zip(jumps).for_each(|(offset, jump)| *offset += *at * jump);
        }
        self.measure(tile);
    }

    /// Moves on to the next box, or from the last to the first.
    #[inline]
    pub(super) fn advance(&self, tile: &mut Tile) {
        for (at, Axis { cut, jumps, .. }) in tile.at.iter_mut().zip(&self.axes).rev() {
            if (*at + 1) * cut.size < cut.len {
                *at += 1;
                tile.offsets.iter_mut().zip(jumps).for_each(|(offset, jump)| *offset += jump);
                break;
            } else if *at > 0 {
                tile.offsets.iter_mut().zip(jumps).for_each(|(offset, jump)| *offset -= *at * jump);
                *at = 0;
            }
        }
        self.measure(tile);
    }

    #[inline]
    fn measure(&self, tile: &mut Tile) {
        let lengths = self.axes.iter().zip(&tile.at).map(|(axis, &at)| axis.cut.part(at).len());
        tile.runs = lengths.fold([1, 1], |[count, len], next| [count * len, next]);
    }
}

/// How one operand lies in the boxes of its scope.
pub(super) struct Walk {
    /// Where each run of the largest box starts.
    starts: Vec<usize>,
    /// The distance between neighbours in a run.
    step: usize,
    /// Whether each element counts as a run.
    singly: bool,
    /// Whether a box is contiguous.
    pub is_packed: bool,
    /// Whether different boxes may have the same elements.
    pub is_broadcast: bool,
}

/// One operand's elements of a box.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub offset: usize,
    pub starts: &'a [usize],
    pub len: usize,
    pub step: usize,
    pub is_packed: bool,
}

impl Walk {
    /// From the cut and the stride of each axis, outermost first.
    fn new(scope: Scope, axes: &[(Cut, usize)]) -> Self {
        let is_broadcast = axes.iter().any(|&(cut, stride)| stride == 0 && cut.count() > 1);
        let Some((&(innermost, stride), outer)) = axes.split_last() else {
            return Self {
                starts: vec![0],
                step: 0,
                singly: false,
                is_packed: scope != Scope::Uniform,
                is_broadcast,
            };
        };
        let singly = innermost.size < SHORT && innermost.count() == 1 && !outer.is_empty();
        let mut starts = vec![0];
        for (cut, stride) in if singly { axes } else { outer } {
            starts = starts.iter().flat_map(|start| (0..cut.size).map(move |i| start + i * stride)).collect();
        }
        let (len, step) = if singly { (1, 1) } else { (innermost.size, stride) };
        let is_packed = (step == 1 || len == 1)
            && (starts.len() == 1 || innermost.count() == 1)
            && starts.iter().enumerate().all(|(run, &start)| start == run * len);
        Self { starts, step, singly, is_packed, is_broadcast }
    }

    #[inline]
    pub(super) fn part(&self, offset: usize, [count, len]: Runs) -> Part<'_> {
        let [count, len] = if self.singly { [count * len, 1] } else { [count, len] };
        Part { offset, starts: &self.starts[..count], len, step: self.step, is_packed: self.is_packed }
    }
}
