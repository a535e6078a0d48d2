//! Work shared among the cores.

use crate::error::Result;
use std::sync::Mutex;
use std::thread;

pub(crate) fn threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Does each job on whichever thread is free, with a state of that thread's own. Results come in
/// the order of the jobs, and a failure drops the jobs that have not started.
pub(crate) fn map<J: Send, S, T: Send>(
    jobs: Vec<J>,
    start: impl Fn() -> Result<S> + Sync,
    work: impl Fn(&mut S, J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let helpers = threads().min(jobs.len()).saturating_sub(1);
    let jobs = Mutex::new(jobs.into_iter().enumerate());
    let waiting = || jobs.lock().expect("nothing panics under this lock");
    let drain = || -> Result<Vec<(usize, T)>> {
        let mut state = start()?;
        let done = std::iter::from_fn(|| waiting().next())
            .map(|(index, job)| work(&mut state, job).map(|result| (index, result)));
        done.collect::<Result<Vec<_>>>().inspect_err(|_| waiting().by_ref().for_each(drop))
    };
    let mut done = thread::scope(|scope| -> Result<_> {
        let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(drain)).collect();
        let mut done = drain()?;
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(done)
    })?;
    done.sort_unstable_by_key(|&(index, _)| index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
