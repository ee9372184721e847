//! The task graph of all ranks, in Graphviz's DOT. It holds no times, so equal splits give equal files.

use super::dependencies::{Graph, Vertex};
use super::log::{Entry, Log, Role};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

const COLOURS: [&str; 8] = ["#a6cee3", "#b2df8a", "#fb9a99", "#fdbf6f", "#cab2d6", "#ffff99", "#8dd3c7", "#fccde5"];

const PREAMBLE: &str = r##"digraph froth {
graph [fontname="Helvetica", fontsize=11, labeljust=l, color="#808080", newrank=true, ranksep=0.3, nodesep=0.15];
node [fontname="Helvetica", fontsize=10, shape=box, style="filled,rounded", fillcolor="#e8e8e8", height=0.3, margin="0.08,0.04"];
edge [color="#505050", arrowsize=0.6];"##;

pub(super) fn write(logs: &[Log], graphs: &[Graph], out: &mut dyn Write) -> io::Result<()> {
    let kernels = logs
        .iter()
        .flat_map(|log| log.entries.iter().filter(|entry| entry.role == Role::Task).map(|entry| log.name(entry)));
    let colours = BTreeSet::from_iter(kernels).into_iter().zip(COLOURS.into_iter().cycle()).collect();
    let mut messages: BTreeMap<_, [Option<String>; 2]> = BTreeMap::new();
    writeln!(out, "{PREAMBLE}")?;
    for (rank, (log, graph)) in logs.iter().zip(graphs).enumerate() {
        let drawing = Drawing::new(rank, log, graph, &colours);
        if logs.len() > 1 {
            writeln!(out, "subgraph cluster_rank{rank} {{ label=\"rank {rank}\"; style=solid; bgcolor=\"#f8f8f8\";")?;
        }
        drawing.scope(None, out)?;
        if logs.len() > 1 {
            writeln!(out, "}}")?;
        }
        let mut edges: Vec<_> =
            graph.edges.iter().map(|&(from, to)| [to, from].map(|end| drawing.number(end))).collect();
        edges.sort_unstable();
        edges.into_iter().try_for_each(|[to, from]| writeln!(out, "{} -> {};", drawing.id(from), drawing.id(to)))?;
        for &at in &graph.order {
            if let Some((message, end)) = log.entry(at).message(rank) {
                messages.entry(message).or_default()[end] = Some(drawing.id(drawing.number(Vertex::Entry(at))));
            }
        }
    }
    for ends in messages.into_values() {
        if let [Some(send), Some(receive)] = ends {
            writeln!(out, "{send} -> {receive} [style=dashed, color=\"#1f5fbf\"];")?;
        }
    }
    writeln!(out, "}}")
}

/// One rank's share.
struct Drawing<'a> {
    rank: usize,
    log: &'a Log,
    graph: &'a Graph,
    colours: &'a BTreeMap<&'a str, &'a str>,
    /// Each entry's position in program order. The log's own order depends on the schedule.
    positions: FxHashMap<u32, u32>,
    members: FxHashMap<Option<u32>, Vec<Vertex>>,
}

impl<'a> Drawing<'a> {
    fn new(rank: usize, log: &'a Log, graph: &'a Graph, colours: &'a BTreeMap<&'a str, &'a str>) -> Self {
        let mut members = FxHashMap::<_, Vec<_>>::default();
        graph.order.iter().for_each(|&at| members.entry(log.entry(at).parent).or_default().push(Vertex::Entry(at)));
        (0..).zip(&graph.joins).for_each(|(at, join)| members.entry(join.scope).or_default().push(Vertex::Join(at)));
        Self { rank, log, graph, colours, positions: graph.order.iter().copied().zip(0..).collect(), members }
    }

    fn number(&self, vertex: Vertex) -> Vertex {
        if let Vertex::Entry(at) = vertex { Vertex::Entry(self.positions[&at]) } else { vertex }
    }

    fn id(&self, numbered: Vertex) -> String {
        match numbered {
            Vertex::Entry(number) => format!("r{}t{number}", self.rank),
            Vertex::Join(number) => format!("r{}p{number}", self.rank),
        }
    }

    fn scope(&self, bubble: Option<u32>, out: &mut dyn Write) -> io::Result<()> {
        for &vertex in self.members.get(&bubble).into_iter().flatten() {
            let id = self.id(self.number(vertex));
            match vertex {
                Vertex::Entry(at) => self.entry(at, &id, out)?,
                Vertex::Join(at) => {
                    let join = &self.graph.joins[at as usize];
                    let (name, part) = (join.name, self.log.describe(&join.part));
                    let shape = if name == "partition" { "trapezium" } else { "invtrapezium" };
                    writeln!(
                        out,
                        "{id} [label=\"{name}\", tooltip=\"{part}\", shape={shape}, style=filled, margin=0];"
                    )?;
                }
            }
        }
        Ok(())
    }

    fn entry(&self, at: u32, id: &str, out: &mut dyn Write) -> io::Result<()> {
        let (log, entry) = (self.log, self.log.entry(at));
        let (name, parts) = (escaped(log.name(entry)), log.parts(entry));
        let shown = parts.iter().find(|part| part.mode.writes()).or(parts.first());
        let part = shown.map_or(String::new(), |part| log.describe(part));
        match entry {
            Entry { role: role @ (Role::Bubble(_) | Role::Shared), .. } => {
                let style = if *role == Role::Shared { "\"dashed,rounded\"" } else { "rounded" };
                writeln!(out, "subgraph cluster_{id} {{ label=\"{name} {part}\"; style={style};")?;
                self.scope(Some(at), out)?;
                writeln!(out, "}}")
            }
            Entry { role: Role::Task, .. } => {
                let (colour, all) = (self.colours[log.name(entry)], log.describe_parts(entry));
                writeln!(out, "{id} [label=\"{name}\\n{part}\", tooltip=\"{all}\", fillcolor=\"{colour}\"];")
            }
            _ => writeln!(out, "{id} [label=\"{name}\\n{part}\", style=filled];"),
        }
    }
}

/// Graphviz gives meaning to backslashes and to HTML's entities, even between quotes.
fn escaped(text: &str) -> String {
    super::report::printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
