//! How a calling thread and its helpers divide some work.
//!
//! The caller never waits for a worker to start. It posts the work, asks rayon for helpers and
//! begins; a helper that arrives takes what is left, and one that arrives late finds nothing. So a
//! busy pool, or a call from inside one of the user's own rayon jobs, cannot deadlock.
//!
//! Waking a worker takes tens of microseconds, so a helper that has finished lingers for a moment
//! in case the same caller has more, and leaves at once if rayon has other work for it.

use super::cores;
use super::isa::{CHOSEN, Supported, with_setting};
use super::pool::{SHARE_FROM_NANOSECONDS, pieces, with_threads};
use rayon::{ThreadPool, ThreadPoolBuilder, Yield};
use smallvec::SmallVec;
use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

/// Workers are woken only after this much work has gone by without them, in one call or many,
/// so that the cost of waking them stays small beside it.
const WAKE_FROM_NANOSECONDS: usize = 100_000;
/// How long a helper waits for more work.
const LINGER: Duration = Duration::from_micros(200);

thread_local!(static CREW: Arc<Crew> = Arc::new(Crew::new()));

/// Shares the work with this thread's crew, or does nothing and says so.
pub fn share(
    participants: usize,
    units: usize,
    nanoseconds: usize,
    is_backwards: bool,
    work: &(dyn Fn(Range<usize>) + Sync),
) -> bool {
    // The crew is gone while the thread's destructors run.
    CREW.try_with(|crew| crew.lead(participants, units, nanoseconds, is_backwards, work))
        == Ok(true)
}

/// Keeps a counter on a cache line of its own.
#[repr(align(128))]
struct Padded<T>(T);

/// The units that one participant starts on. It takes them from the front and others from the back,
/// so that a slow thread loses the same ones, to the same cache, in every call.
struct Share {
    units: Range<usize>,
    /// How many have gone, from either end. It may overshoot.
    taken: AtomicUsize,
    stolen: AtomicUsize,
    /// Whether its owner has come, and so will finish it.
    is_begun: AtomicBool,
}

impl Share {
    /// Claims up to `grain` units, and says how many.
    fn claim(&self, grain: usize) -> usize {
        self.units.len().saturating_sub(self.taken.fetch_add(grain, Relaxed)).min(grain)
    }

    fn steal(&self, grain: usize, reserve: usize) -> Option<Range<usize>> {
        let left = self.units.len().saturating_sub(self.taken.load(Relaxed));
        if left == 0 || (left <= reserve && self.is_begun.load(Relaxed)) {
            return None;
        }
        let count = self.claim(grain);
        let end = self.units.end - self.stolen.fetch_add(count, Relaxed);
        (count > 0).then_some(end - count..end)
    }
}

/// Work that has been posted.
struct Posting<'a> {
    work: &'a (dyn Fn(Range<usize>) + Sync),
    /// Whether the units of each share are mirrored.
    is_backwards: bool,
    /// Starting on its own share keeps the same data in the same core's cache from call to call.
    shares: SmallVec<[Padded<Share>; 8]>,
    /// Units that are left to an owner who has begun: fetching them from its cache takes longer.
    reserve: usize,
    /// Units taken at a time.
    grain: usize,
    next_seat: AtomicUsize,
    isa: Option<Supported>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Posting<'_> {
    fn run(&self, share: &Share, units: Range<usize>) {
        let mirrored = |bound: usize| share.units.end - (bound - share.units.start);
        (self.work)(if self.is_backwards {
            mirrored(units.end)..mirrored(units.start)
        } else {
            units
        });
    }

    fn take_part(&self, seat: usize) {
        let work = || {
            let Padded(own) = &self.shares[seat];
            own.is_begun.store(true, Relaxed);
            let mut next = own.units.start;
            while let count @ 1.. = own.claim(self.grain) {
                self.run(own, next..next + count);
                next += count;
            }
            for Padded(other) in self.shares[seat + 1..].iter().chain(&self.shares[..seat]) {
                while let Some(units) = other.steal(self.grain, self.reserve) {
                    self.run(other, units);
                }
            }
        };
        let guarded = || catch_unwind(AssertUnwindSafe(|| with_threads(1, work)));
        if let Err(payload) = with_setting(&CHOSEN, self.isa, guarded) {
            self.shares
                .iter()
                .for_each(|Padded(share)| share.taken.store(share.units.len(), Relaxed));
            // A second payload could panic as it drops, which must not unwind past the posting.
            let mut first = self.panic.lock().unwrap_or_else(PoisonError::into_inner);
            if first.is_none() { *first = Some(payload) } else { std::mem::forget(payload) }
        }
    }
}

/// Where one calling thread meets its helpers.
///
/// A helper counts itself in `busy` before it reads `posting`, and the leader clears `posting`
/// before it waits for `busy` to reach 0. So no helper can hold a posting that has ended.
struct Crew {
    leader: ThreadId,
    /// Where the leader was when it last posted, or `usize::MAX`.
    leader_core: AtomicUsize,
    posting: AtomicPtr<Posting<'static>>,
    /// Counts postings, so that a helper joins each once.
    round: AtomicUsize,
    busy: Padded<AtomicUsize>,
    /// Helpers that are queued, working or lingering.
    hired: Padded<AtomicUsize>,
    /// Nanoseconds of work done short-handed since helpers were last hired.
    unaided: AtomicUsize,
}

impl Crew {
    fn new() -> Self {
        Self {
            leader: thread::current().id(),
            leader_core: AtomicUsize::new(usize::MAX),
            posting: AtomicPtr::default(),
            round: AtomicUsize::new(0),
            busy: Padded(AtomicUsize::new(0)),
            hired: Padded(AtomicUsize::new(0)),
            unaided: AtomicUsize::new(0),
        }
    }

    /// Shares the work, or does nothing and says so.
    fn lead(
        self: &Arc<Self>,
        participants: usize,
        units: usize,
        nanoseconds: usize,
        is_backwards: bool,
        work: &(dyn Fn(Range<usize>) + Sync),
    ) -> bool {
        // A closure in shared work may itself call `with_threads`.
        if !self.posting.load(Relaxed).is_null() {
            return false;
        }
        let hired = self.hired.0.load(Relaxed);
        let is_full = hired >= participants - 1 || self.hiring_pays(nanoseconds);
        if !is_full && hired == 0 {
            return false;
        }
        // The last unit is often short, so the last shares take those that are left over.
        let shorter = participants - units % participants;
        let bound = |seat: usize| units / participants * seat + seat.saturating_sub(shorter);
        let share = |seat: usize| {
            Padded(Share {
                units: bound(seat)..bound(seat + 1),
                taken: AtomicUsize::new(0),
                stolen: AtomicUsize::new(0),
                is_begun: AtomicBool::new(false),
            })
        };
        let posting = Posting {
            work,
            is_backwards,
            shares: (0..participants).map(share).collect(),
            reserve: (2 * units / (nanoseconds / SHARE_FROM_NANOSECONDS).max(1)).div_ceil(2),
            grain: units.div_ceil(pieces(nanoseconds).max(nanoseconds / WAKE_FROM_NANOSECONDS)),
            next_seat: AtomicUsize::new(1),
            isa: CHOSEN.get(),
            panic: Mutex::new(None),
        };
        self.leader_core.store(cores::current().unwrap_or(usize::MAX), Relaxed);
        self.posting.store((&raw const posting).cast_mut().cast(), SeqCst);
        self.round.fetch_add(1, SeqCst);
        // Only now, because a helper that woke to find nothing could leave before the work is posted.
        if is_full {
            self.hire(participants - 1);
        }
        posting.take_part(0);
        self.posting.store(std::ptr::null_mut(), SeqCst);
        for spins in 0u64.. {
            if self.busy.0.load(SeqCst) == 0 {
                break;
            }
            // A helper that lost its core needs this one more than we do.
            if spins < 1 << 12 { std::hint::spin_loop() } else { thread::yield_now() }
        }
        match posting.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some(payload) => resume_unwind(payload),
            None => true,
        }
    }

    /// Counts work that is about to be done short-handed, and says whether there has been enough.
    fn hiring_pays(&self, nanoseconds: usize) -> bool {
        let unaided = self.unaided.load(Relaxed).saturating_add(nanoseconds);
        let pays = unaided >= WAKE_FROM_NANOSECONDS;
        self.unaided.store(if pays { 0 } else { unaided }, Relaxed);
        pays
    }

    /// Brings the crew up to `wanted` helpers. It never unwinds, because a posting is up.
    fn hire(self: &Arc<Self>, wanted: usize) {
        let missing = wanted.saturating_sub(self.hired.0.load(SeqCst));
        if missing > 0 {
            self.hired.0.fetch_add(missing, SeqCst);
            let spawn = || {
                let own_pool =
                    (wanted >= rayon::current_num_threads()).then(|| pool_of(wanted)).flatten();
                for crew in std::iter::repeat_with(|| Arc::clone(self)).take(missing) {
                    match &own_pool {
                        Some(pool) => pool.spawn(move || crew.help()),
                        None => rayon::spawn(move || crew.help()),
                    }
                }
            };
            // Rayon panics if the system refuses it threads. The leader then does all the work.
            _ = catch_unwind(AssertUnwindSafe(spawn));
        }
    }

    fn help(&self) {
        // If the leader is a worker, it may be the one that runs this job.
        let can_help = thread::current().id() != self.leader;
        let mut round = self.round.load(Acquire);
        while can_help && self.join() && self.wait_for_next(&mut round) {}
        self.hired.0.fetch_sub(1, SeqCst);
        // The leader may have counted on this helper just as it was leaving.
        if can_help && self.round.load(SeqCst) != round {
            self.join();
        }
    }

    /// Works on the current posting, if there is one. False if it has no seat left.
    fn join(&self) -> bool {
        let leader_core = self.leader_core.load(Relaxed);
        if cores::current() == Some(leader_core) {
            cores::leave(leader_core);
        }
        self.busy.0.fetch_add(1, SeqCst);
        // SAFETY: the leader keeps a posting alive until it is withdrawn and `busy` is 0.
        let posting = unsafe { self.posting.load(SeqCst).as_ref() };
        let is_wanted = posting.is_none_or(|posting| {
            let seat = posting.next_seat.fetch_add(1, Relaxed);
            if seat < posting.shares.len() {
                posting.take_part(seat);
            }
            seat < posting.shares.len()
        });
        self.busy.0.fetch_sub(1, SeqCst);
        is_wanted
    }

    /// Lingers until a posting after `round`, and says whether one came.
    fn wait_for_next(&self, round: &mut usize) -> bool {
        let mut since = None;
        loop {
            for _ in 0..512 {
                let latest = self.round.load(Acquire);
                if latest != *round {
                    *round = latest;
                    return true;
                }
                std::hint::spin_loop();
            }
            let has_waited = since.get_or_insert_with(Instant::now).elapsed() > LINGER;
            if has_waited || rayon::yield_now() == Some(Yield::Executed) {
                return false;
            }
            // With more threads than cores, someone else may have work for this one.
            thread::yield_now();
        }
    }
}

/// A pool of at least `threads` threads, or none if the system refuses them.
fn pool_of(threads: usize) -> Option<Arc<ThreadPool>> {
    static LARGEST: Mutex<Option<Arc<ThreadPool>>> = Mutex::new(None);
    let mut largest = LARGEST.lock().unwrap_or_else(PoisonError::into_inner);
    if largest.as_ref().is_none_or(|pool| pool.current_num_threads() < threads) {
        *largest = ThreadPoolBuilder::new().num_threads(threads).build().ok().map(Arc::new);
    }
    largest.clone()
}
