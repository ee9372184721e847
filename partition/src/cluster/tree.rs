//! The cluster tree.

use std::ops::Range;

use ndarray::ArrayView2;

use super::bounds::Bounds;
use super::geometry::{Geometry, Halves};

/// Why points cannot be clustered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClusterError {
    /// There is no point.
    #[error("there are no points")]
    Empty,
    /// The points have this number of coordinates, which is too few.
    #[error("points must have at least 1 coordinate, and these have {0}")]
    Dimension(usize),
    /// A coordinate is infinite or NaN.
    #[error("the point in row {} (counting from 1) has a coordinate that is not finite", row + 1)]
    NotFinite {
        /// The point's row, counting from 0.
        row: usize,
    },
    /// The periods are not one positive number for each coordinate.
    #[error("give a positive period for each coordinate, or infinity for one that does not wrap around")]
    Periods,
    /// The corners of the extents are not arrays of the same shape as the points.
    #[error("the low and the high corners of the extents must each have the shape of the points")]
    ExtentShape,
    /// An extent is not a box.
    #[error("the extent in row {} (counting from 1) must be finite, with no low coordinate above the high one", row + 1)]
    Extent {
        /// Its row, counting from 0.
        row: usize,
    },
    /// There is not one label of a group for each point.
    #[error("there are {labels} labels of groups for {points} points")]
    Groups {
        /// The number of labels.
        labels: usize,
        /// The number of points.
        points: usize,
    },
    /// The points of the rows and those of the columns lie in different spaces.
    #[error("the points of the rows have {rows} coordinates, and those of the columns {columns}")]
    Sides {
        /// The coordinates of a row's point.
        rows: usize,
        /// The coordinates of a column's point.
        columns: usize,
    },
}

/// Names a cluster of a [`ClusterTree`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cluster(usize);

impl Cluster {
    /// The cluster of all points.
    pub const ROOT: Cluster = Cluster(0);

    /// Its number, breadth first from 0 at the root.
    pub fn index(self) -> usize {
        self.0
    }

    /// Its distance from the root.
    pub fn level(self) -> u32 {
        (self.0 + 1).ilog2()
    }

    /// Its place among the clusters of its level.
    pub fn position(self) -> usize {
        self.0 + 1 - (1 << self.level())
    }

    pub(super) fn halves(self) -> [Cluster; 2] {
        [Cluster(2 * self.0 + 1), Cluster(2 * self.0 + 2)]
    }
}

/// Points, halved again and again at the median of the longest side of their box.
///
/// The points are renumbered so that each cluster is a range of *positions*. All leaves lie at one depth and differ in
/// size by one point at most, whatever the points, coincident ones included. With groups, the halves are as equal as whole groups allow.
#[derive(Clone, Debug)]
pub struct ClusterTree {
    order: Vec<usize>,
    /// The coordinates, position after position.
    points: Vec<f64>,
    /// The corners of each position's box, or nothing if no point has an extent.
    extents: Vec<f64>,
    /// Infinite along an axis that does not wrap around.
    periods: Vec<f64>,
    /// The positions of each cluster, and the corners of its box.
    clusters: Vec<(Range<usize>, Vec<f64>)>,
    depth: u32,
    is_pair: bool,
}

impl ClusterTree {
    /// Clusters the rows of `points` until no leaf has more than `leaf_size` of them, which counts as at least 2.
    pub fn new(points: ArrayView2<f64>, leaf_size: usize) -> Result<ClusterTree, ClusterError> {
        ClusterTree::of(&Geometry::new(points), None, &vec![f64::INFINITY; points.ncols()], leaf_size)
    }

    /// The tree for a matrix with these rows, and with these columns unless they are the rows. Each coordinate wraps
    /// around with its period, which is infinite for one that does not.
    ///
    /// With `columns`, the two [sides](Self::sides) are the halves of the root. Each keeps its own numbering, and has
    /// the clusters that it would have alone. The side that reaches its leaves first goes on with empty second halves.
    #[doc(hidden)]
    pub fn of(
        rows: &Geometry,
        columns: Option<&Geometry>,
        periods: &[f64],
        leaf_size: usize,
    ) -> Result<ClusterTree, ClusterError> {
        let sides = Vec::from_iter(columns.into_iter().chain([rows]));
        check(&sides, periods)?;
        // A power of two, so that squared distances neither overflow nor vanish.
        let largest = sides.iter().map(|side| side.largest_coordinate()).fold(0.0, f64::max);
        let unit = largest.log2().floor().min(1023.0).exp2();
        let periods = Vec::from_iter(periods.iter().map(|period| (period / unit).max(f64::MIN_POSITIVE)));
        let (dimension, lowest) = (periods.len(), sides[0].lowest());
        // Adding zero turns -0 into 0, so that equal points have equal bits.
        let placed = |axis: usize, x: f64| wrapped(x / unit, lowest[axis] / unit, periods[axis]) + 0.0;

        let (mut order, mut points, mut extents, mut halves) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let has_extents = sides.iter().any(|side| side.has_extents());
        for side in &sides {
            let coordinates = side.coordinates(placed);
            let own = side.halved(&coordinates, leaf_size);
            for &row in &own.order {
                let point = &coordinates[row * dimension..][..dimension];
                points.extend_from_slice(point);
                if has_extents {
                    extents.extend(side.corners(row, point, unit));
                }
            }
            order.extend_from_slice(&own.order);
            halves.push(own);
        }
        let is_pair = columns.is_some();
        let depth = halves.iter().map(|own| own.depth).fold(0, u32::max) + u32::from(is_pair);
        let mut tree = ClusterTree { order, points, extents, periods, clusters: Vec::new(), depth, is_pair };
        tree.add_clusters(&halves);
        Ok(tree)
    }

    fn add_clusters(&mut self, sides: &[Halves]) {
        let range = |cluster: Cluster| match sides {
            [only] => only.range(cluster.level(), cluster.position()),
            _ if cluster == Cluster::ROOT => 0..self.order.len(),
            _ => {
                let level = cluster.level() - 1;
                let side = cluster.position() >> level;
                let (own, first) = (sides[side].range(level, cluster.position() % (1 << level)), sides[0].order.len());
                own.start + side * first..own.end + side * first
            }
        };
        self.clusters = (0..(2 << self.depth) - 1).map(|index| (range(Cluster(index)), Vec::new())).collect();
        for cluster in (0..self.clusters.len()).rev().map(Cluster) {
            self.clusters[cluster.0].1 = if cluster.level() == self.depth {
                Bounds::corners_around(self.dimension(), self.range(cluster).map(|at| self.extent(at)))
            } else {
                Bounds::corners_around(self.dimension(), cluster.halves().into_iter().map(|half| self.bounds(half)))
            };
        }
    }

    /// The cluster of all the rows of the matrix, and that of all its columns.
    #[doc(hidden)]
    pub fn sides(&self) -> (Cluster, Cluster) {
        let [columns, rows] = if self.is_pair { Cluster::ROOT.halves() } else { [Cluster::ROOT; 2] };
        (rows, columns)
    }

    /// The number of coordinates of a point.
    #[doc(hidden)]
    pub fn dimension(&self) -> usize {
        self.periods.len()
    }

    /// The user's row at each position.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// The level of the leaves.
    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// The clusters of a level, in order.
    pub fn level(&self, level: u32) -> impl Iterator<Item = Cluster> + use<> {
        ((1 << level) - 1..(2 << level) - 1).map(Cluster)
    }

    /// The positions of a cluster's points.
    pub fn range(&self, cluster: Cluster) -> Range<usize> {
        self.clusters[cluster.0].0.clone()
    }

    pub(super) fn bounds(&self, cluster: Cluster) -> Bounds<'_> {
        Bounds::of(&self.clusters[cluster.0].1)
    }

    /// The box of the element at a position.
    #[inline]
    fn extent(&self, position: usize) -> Bounds<'_> {
        if self.extents.is_empty() {
            return Bounds::at(self.coordinates(position));
        }
        Bounds::of(&self.extents[2 * position * self.dimension()..][..2 * self.dimension()])
    }

    #[inline]
    pub(super) fn squared_distance(&self, a: Bounds, b: Bounds) -> f64 {
        a.squared_distance(b, &self.periods)
    }

    /// The point at a position, in a unit of the tree's own.
    #[doc(hidden)]
    #[inline]
    pub fn coordinates(&self, position: usize) -> &[f64] {
        &self.points[position * self.dimension()..][..self.dimension()]
    }

    /// The distance between the points at two positions, in the same unit.
    #[doc(hidden)]
    #[inline]
    pub fn distance(&self, a: usize, b: usize) -> f64 {
        self.squared_distance(Bounds::at(self.coordinates(a)), Bounds::at(self.coordinates(b))).sqrt()
    }

    /// The cluster of a level that holds a position.
    #[doc(hidden)]
    pub fn cluster_at(&self, level: u32, position: usize) -> Cluster {
        (0..level).fold(Cluster::ROOT, |cluster, _| {
            let [first, second] = cluster.halves();
            if self.range(first).contains(&position) { first } else { second }
        })
    }

    /// The position of a point near the centre of a cluster's box.
    #[doc(hidden)]
    pub fn central_point(&self, cluster: Cluster) -> usize {
        self.nearest(cluster, Bounds::at(&self.bounds(cluster).centre()))
    }

    /// The positions of the `count` points nearest to the one at a position, the nearest first.
    #[doc(hidden)]
    pub fn neighbours(&self, position: usize, count: usize) -> Vec<usize> {
        let target = Bounds::at(self.coordinates(position));
        let distance = |bounds: Bounds| self.squared_distance(bounds, target);
        let (mut found, mut pending) = (Vec::<(f64, usize)>::new(), vec![Cluster::ROOT]);
        while let Some(cluster) = pending.pop() {
            let reach = |found: &[(f64, usize)]| found.get(count.max(1) - 1).map_or(f64::INFINITY, |last| last.0);
            if distance(self.bounds(cluster)) >= reach(&found) {
                continue;
            }
            if cluster.level() < self.depth {
                let [first, second] = cluster.halves();
                let is_second_nearer = distance(self.bounds(second)) < distance(self.bounds(first));
                pending.extend(if is_second_nearer { [first, second] } else { [second, first] });
                continue;
            }
            for at in self.range(cluster) {
                let distance = distance(Bounds::at(self.coordinates(at)));
                if distance < reach(&found) {
                    found.insert(found.partition_point(|other| other.0 <= distance), (distance, at));
                    found.truncate(count);
                }
            }
        }
        found.into_iter().map(|(_, at)| at).collect()
    }

    /// Pairs of the user's rows that hold the same point: each such row with the next one.
    pub fn coincident_rows(&self) -> Vec<(usize, usize)> {
        let hash = |at| {
            let mix = |hash: u64, x: &f64| (hash.rotate_left(29) ^ x.to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            self.coordinates(at).iter().fold(0, mix)
        };
        let bits = |at| self.coordinates(at).iter().map(|x| x.to_bits());
        let mut sorted: Vec<_> = self.range(self.sides().0).map(|at| (hash(at), at)).collect();
        let by_point = |a, b| bits(a).cmp(bits(b)).then(self.order[a].cmp(&self.order[b]));
        sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| by_point(a.1, b.1)));
        let same = sorted.windows(2).filter(|pair| pair[0].0 == pair[1].0 && bits(pair[0].1).eq(bits(pair[1].1)));
        let mut pairs: Vec<_> = same.map(|pair| (self.order[pair[0].1], self.order[pair[1].1])).collect();
        pairs.sort_unstable();
        pairs
    }

    /// Whether two clusters lie at least as far apart as either is wide.
    pub fn are_separated(&self, a: Cluster, b: Cluster) -> bool {
        let (a, b) = (self.bounds(a), self.bounds(b));
        a.squared_diameter().max(b.squared_diameter()) <= self.squared_distance(a, b)
    }

    /// Cuts the block of two clusters of one level into pairs that are separated or are leaves, closest first.
    pub fn sub_blocks(&self, rows: Cluster, columns: Cluster) -> Vec<(Cluster, Cluster)> {
        let (mut pairs, mut pending) = (Vec::new(), vec![(rows, columns)]);
        while let Some((rows, columns)) = pending.pop() {
            if self.range(rows).is_empty() || self.range(columns).is_empty() {
                continue;
            }
            if rows.level() == self.depth || self.are_separated(rows, columns) {
                pairs.push((rows, columns));
            } else {
                pending.extend(rows.halves().into_iter().flat_map(|row| columns.halves().map(|column| (row, column))));
            }
        }
        let distance = |&(a, b): &(Cluster, Cluster)| self.squared_distance(self.bounds(a), self.bounds(b));
        pairs.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        pairs
    }

    /// The positions of two points that face each other, one of each cluster. A kernel that decays is largest there.
    pub fn facing_points(&self, rows: Cluster, columns: Cluster) -> (usize, usize) {
        let row = self.nearest(rows, self.bounds(columns));
        (row, self.nearest(columns, self.extent(row)))
    }

    /// The position of a point near `target`, from the nearer half at each level.
    fn nearest(&self, mut cluster: Cluster, target: Bounds) -> usize {
        while cluster.level() < self.depth {
            let [first, second] = cluster.halves();
            let distance = |half| self.squared_distance(self.bounds(half), target);
            cluster = if distance(second) < distance(first) { second } else { first };
        }
        let distances = self.range(cluster).map(|at| (self.squared_distance(self.extent(at), target), at));
        distances
            .reduce(|best, next| if next.0 < best.0 { next } else { best })
            .expect("the nearer half is not empty")
            .1
    }
}

fn check(sides: &[&Geometry], periods: &[f64]) -> Result<(), ClusterError> {
    sides.iter().try_for_each(|side| side.check())?;
    let (columns, rows) = (sides[0].dim().1, sides[sides.len() - 1].dim().1);
    if rows != columns {
        return Err(ClusterError::Sides { rows, columns });
    }
    if periods.len() != rows || !periods.iter().all(|&period| period > 0.0) {
        return Err(ClusterError::Periods);
    }
    Ok(())
}

/// The same place within one period above `lowest`.
fn wrapped(x: f64, lowest: f64, period: f64) -> f64 {
    if period.is_infinite() || (0.0..period).contains(&(x - lowest)) {
        return x;
    }
    lowest + (x - lowest).rem_euclid(period)
}
