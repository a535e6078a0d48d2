//! The aggregates over an engine's own windows, as programs that its routines run.

use super::{Aggregate, Sliding, Slots, Summary, Visitor};
use crate::code::{Backend, Graph, Ir, Place, Program, Reg, State, Width};
use crate::word::Word;

/// An aggregate that the engine keeps.
pub(crate) struct Metric {
    pub aggregate: Aggregate,
    pub inputs: [Reg; 2],
    pub out: Reg,
    /// Which of the engine's window sizes it covers.
    pub window: usize,
}

/// How rows come into a window and leave it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keeping {
    /// They join an open pane, which closing or shedding empties.
    Pane,
    /// Closing moves the pane to a queue if the routine's first word says that it has rows. Then as
    /// many panes leave the queue as the word after it for this window says.
    Panes,
    /// They join a queue. Shedding drops as many as the routine's word says.
    Rows,
    /// Each replaces the row at the routine's word. Closing does that and gives the result.
    /// Shedding drops the last row, which is there.
    Slots,
}

#[derive(Default)]
pub(crate) struct Metrics {
    pub add: Program,
    pub shed: Program,
    /// Gives each metric's `out` its value.
    pub finish: Program,
    /// Does the same, and moves on to the next window.
    pub close: Program,
}

impl Metrics {
    pub fn new(graph: &Graph, metrics: &[Metric], windows: &[Keeping]) -> Self {
        let mut programs = Self::default();
        for metric in metrics {
            let keeping = windows[metric.window];
            metric.aggregate.dispatch(Keep { graph, metric, keeping, programs: &mut programs });
        }
        programs
    }
}

struct Keep<'a> {
    graph: &'a Graph,
    metric: &'a Metric,
    keeping: Keeping,
    programs: &'a mut Metrics,
}

/// A call whose closure gives nothing.
macro_rules! act {
    ($graph:expr, $state:expr, $args:expr, |$target:ident, $words:pat_param| $body:expr) => {
        _ = $graph.call($state, $args, |$target, $words| {
            $body;
            0
        })
    };
}

impl<'a> Keep<'a> {
    fn inputs(&self) -> [Ir<'a>; 2] {
        self.metric.inputs.map(|reg| self.graph.value(reg, false))
    }

    fn finish(&mut self, result: impl FnOnce() -> Ir<'a>) {
        let (graph, out) = (self.graph, self.metric.out);
        graph.extend(&mut self.programs.finish, || graph.bind(out, result()));
    }

    /// Makes an open pane that rows are added to. If it is all of the window, finishes the job.
    fn pane<P: Summary>(&mut self) -> State<P> {
        let (graph, inputs, aggregate) = (self.graph, self.inputs(), self.metric.aggregate);
        let Some(inline) = P::INLINE else {
            let pane = graph.key_state::<P>();
            graph.extend(&mut self.programs.add, || {
                act!(graph, pane, inputs, |pane, [x, y]| pane.add(x, y))
            });
            self.tumble(
                || graph.call(pane, [], move |pane, []| pane.result(&aggregate)),
                || act!(graph, pane, [], |pane, []| pane.clear()),
            );
            return pane;
        };
        let (start, cells) = (graph.record_width(), graph.key_cells(inline.empty));
        graph.extend(&mut self.programs.add, || (inline.add)(graph, cells, inputs[0]));
        self.tumble(
            || (inline.result)(graph, cells, &aggregate),
            || graph.restart(start..graph.record_width()),
        );
        // SAFETY: a summary that can be inlined is nothing but its words.
        unsafe { cells.cast() }
    }

    fn tumble(&mut self, result: impl Fn() -> Ir<'a>, clear: impl Fn()) {
        if self.keeping == Keeping::Pane {
            let (graph, out) = (self.graph, self.metric.out);
            self.finish(&result);
            graph.extend(&mut self.programs.shed, &clear);
            graph.extend(&mut self.programs.close, || {
                graph.bind(out, result());
                clear();
            });
        }
    }
}

impl Visitor for Keep<'_> {
    type Output = ();

    fn visit<S: Sliding>(mut self, aggregate: Aggregate) {
        let (graph, inputs @ [x, y], window) = (self.graph, self.inputs(), self.metric.window);
        match self.keeping {
            Keeping::Pane => _ = self.pane::<S::Pane>(),
            Keeping::Panes => {
                let both = (self.pane::<S::Pane>(), graph.key_state_with_parts::<S>());
                let steps =
                    [0, 1 + window].map(|word| graph.load(Place::FIRST.word(word), Width::Int));
                let close =
                    move |pane: &mut S::Pane, queue: &mut S, [has_rows, leaving]: [Word; 2]| {
                        if has_rows != 0 {
                            queue.push_pane(pane);
                            pane.clear();
                        }
                        let result = queue.result(&aggregate);
                        queue.pop_panes(leaving as usize);
                        result
                    };
                graph.extend(&mut self.programs.close, || {
                    graph.bind(self.metric.out, graph.call_both(both, steps, close))
                });
                self.finish(|| {
                    graph.call_both(both, [graph.int(0); 2], move |pane, queue, _| {
                        queue.result_with(pane, &aggregate)
                    })
                });
            }
            Keeping::Rows => {
                let queue = graph.key_state_with_parts::<S>();
                let push = || act!(graph, queue, inputs, |queue, [x, y]| queue.push(x, y));
                graph.extend(&mut self.programs.add, push);
                let pop =
                    || act!(graph, queue, [graph.word()], |queue, [rows]| queue.pop(rows as usize));
                graph.extend(&mut self.programs.shed, pop);
                self.finish(|| graph.call(queue, [], move |queue, []| queue.result(&aggregate)));
            }
            Keeping::Slots => {
                let (slots, at) = (graph.key_state::<S::Slots>(), graph.word());
                let add =
                    || act!(graph, slots, [at, x, y], |s, [at, x, y]| s.replace(at as _, [x, y]));
                graph.extend(&mut self.programs.add, add);
                let replace = move |list: &mut S::Slots, [at, x, y]: [Word; 3]| {
                    list.replace(at as usize, [x, y]);
                    list.result(&aggregate)
                };
                graph.extend(&mut self.programs.close, || {
                    graph.bind(self.metric.out, graph.call(slots, [at, x, y], replace))
                });
                let pop = || act!(graph, slots, [at], |list, [at]| list.truncate(at as usize));
                graph.extend(&mut self.programs.shed, pop);
                self.finish(|| graph.call(slots, [], move |list, []| list.result(&aggregate)));
            }
        }
    }
}
