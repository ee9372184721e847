//! The cluster tree.

use std::ops::Range;

use ndarray::ArrayView2;

use super::bounds::{Bounds, Point};

/// Why points cannot be clustered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClusterError {
    /// There is no point.
    #[error("there are no points")]
    Empty,
    /// The points have this number of coordinates, which is not 1, 2 or 3.
    #[error("points must have 1 to 3 coordinates, and these have {0}")]
    Dimension(usize),
    /// A coordinate is infinite or NaN.
    #[error("the point in row {} (counting from 1) has a coordinate that is not finite", row + 1)]
    NotFinite {
        /// The point's row, counting from 0.
        row: usize,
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
/// size by one point at most, whatever the points, coincident ones included.
#[derive(Clone, Debug)]
pub struct ClusterTree {
    order: Vec<usize>,
    points: Vec<Point>,
    clusters: Vec<(Range<usize>, Bounds)>,
    depth: u32,
}

impl ClusterTree {
    /// Clusters the rows of `points` until no leaf has more than `leaf_size` of them, which counts as at least 2.
    pub fn new(points: ArrayView2<f64>, leaf_size: usize) -> Result<ClusterTree, ClusterError> {
        let mut points = numbered(points)?;
        let depth = points.len().div_ceil(leaf_size.max(2)).next_power_of_two().ilog2();
        let cluster = |points: &[(Point, usize)], range: Range<usize>| {
            (range.clone(), Bounds::around(points[range].iter().map(|(point, _)| *point)))
        };
        let mut clusters = vec![cluster(&points, 0..points.len())];
        for parent in 0..(1 << depth) - 1 {
            let (range, bounds) = clusters[parent].clone();
            let (axis, half) = (bounds.longest_axis(), range.len() / 2);
            points[range.clone()]
                .select_nth_unstable_by(half, |a, b| a.0[axis].total_cmp(&b.0[axis]).then(a.1.cmp(&b.1)));
            clusters.push(cluster(&points, range.start..range.start + half));
            clusters.push(cluster(&points, range.start + half..range.end));
        }
        for (leaf, _) in &clusters[(1 << depth) - 1..] {
            points[leaf.clone()].sort_unstable_by_key(|&(_, row)| row);
        }
        let (points, order) = points.into_iter().unzip();
        Ok(ClusterTree { order, points, clusters, depth })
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

    pub(super) fn bounds(&self, cluster: Cluster) -> &Bounds {
        &self.clusters[cluster.0].1
    }

    /// Pairs of the user's rows that hold the same point: each such row with the next one.
    pub fn coincident_rows(&self) -> Vec<(usize, usize)> {
        let mut sorted: Vec<_> = self.points.iter().map(|point| point.map(f64::to_bits)).zip(&self.order).collect();
        sorted.sort_unstable();
        let same = sorted.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        let mut pairs: Vec<_> = same.map(|pair| (*pair[0].1, *pair[1].1)).collect();
        pairs.sort_unstable();
        pairs
    }

    /// Whether two clusters lie at least as far apart as either is wide.
    pub fn are_separated(&self, a: Cluster, b: Cluster) -> bool {
        let (a, b) = (self.bounds(a), self.bounds(b));
        a.squared_diameter().max(b.squared_diameter()) <= a.squared_distance(b)
    }

    /// Cuts the block of two clusters of one level into pairs that are separated or are leaves, closest first.
    pub fn sub_blocks(&self, rows: Cluster, columns: Cluster) -> Vec<(Cluster, Cluster)> {
        let (mut pairs, mut pending) = (Vec::new(), vec![(rows, columns)]);
        while let Some((rows, columns)) = pending.pop() {
            if rows.level() == self.depth || self.are_separated(rows, columns) {
                pairs.push((rows, columns));
            } else {
                pending.extend(rows.halves().into_iter().flat_map(|row| columns.halves().map(|column| (row, column))));
            }
        }
        let distance = |&(a, b): &(Cluster, Cluster)| self.bounds(a).squared_distance(self.bounds(b));
        pairs.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        pairs
    }

    /// The positions of two points that face each other, one of each cluster. A kernel that decays is largest there.
    pub fn facing_points(&self, rows: Cluster, columns: Cluster) -> (usize, usize) {
        let row = self.nearest(rows, self.bounds(columns));
        (row, self.nearest(columns, &Bounds::at(self.points[row])))
    }

    /// The position of a point near `target`, from the nearer half at each level.
    fn nearest(&self, mut cluster: Cluster, target: &Bounds) -> usize {
        while cluster.level() < self.depth {
            let [first, second] = cluster.halves();
            let distance = |half| self.bounds(half).squared_distance(target);
            cluster = if distance(second) < distance(first) { second } else { first };
        }
        let distances = self.range(cluster).map(|at| (Bounds::at(self.points[at]).squared_distance(target), at));
        distances.reduce(|best, next| if next.0 < best.0 { next } else { best }).expect("no cluster is empty").1
    }
}

/// The points with their rows, scaled by a power of two so that squared distances neither overflow nor vanish.
fn numbered(points: ArrayView2<f64>) -> Result<Vec<(Point, usize)>, ClusterError> {
    if points.nrows() == 0 {
        return Err(ClusterError::Empty);
    }
    if !(1..=3).contains(&points.ncols()) {
        return Err(ClusterError::Dimension(points.ncols()));
    }
    if let Some(((row, _), _)) = points.indexed_iter().find(|(_, coordinate)| !coordinate.is_finite()) {
        return Err(ClusterError::NotFinite { row });
    }
    let largest = points.fold(f64::MIN_POSITIVE, |largest, coordinate| largest.max(coordinate.abs()));
    let unit = largest.log2().floor().min(1023.0).exp2();
    // Adding zero turns -0 into 0, so that equal points have equal bits.
    let point = |row| std::array::from_fn(|axis| points.get((row, axis)).map_or(0.0, |x| x / unit + 0.0));
    Ok((0..points.nrows()).map(|row| (point(row), row)).collect())
}
