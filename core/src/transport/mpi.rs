//! The transport over MPI. It uses a communicator of its own, and MPI's default of ending the job on any error.
//!
//! Every `unsafe` block here calls MPI between its initialization and its end, at `MPI_THREAD_MULTIPLE`, with handles that
//! MPI gave and pointers to live values of the stated type and count.
#![allow(unsafe_code)]

use super::{Buffer, Connection, TAGS, Transport};
use crate::error::{Error, Result};
use crate::topology;
use mpi::ffi::{self, MPI_Comm, MPI_Request};
use parking_lot::Mutex;
use std::ffi::c_int;
use std::io::Write;
use std::mem::{MaybeUninit, zeroed};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

const FRAME_TAG: c_int = TAGS as c_int;

/// MPI counts in `int`, so longer transfers go in chunks, which the one tag keeps in order.
const CHUNK_BYTES: usize = 1 << 30;

/// Set if froth initialized MPI, and so finalizes it when the process exits. MPI cannot be started twice.
static OWN_WORLD: Mutex<Option<World>> = Mutex::new(None);
static OPEN_TRANSPORTS: AtomicUsize = AtomicUsize::new(0);
static IS_ABORTING: AtomicBool = AtomicBool::new(false);

struct World(MPI_Comm);

// SAFETY: an MPI handle may be used by any thread.
unsafe impl Send for World {}

/// Reads what an MPI function returns through a pointer.
fn output<T>(call: impl FnOnce(*mut T) -> c_int) -> T {
    let mut value = MaybeUninit::zeroed();
    assert_eq!(call(value.as_mut_ptr()), 0, "an MPI call failed");
    // SAFETY: only used for integers and handles, for which zeros are a value.
    unsafe { value.assume_init() }
}

fn is_initialized() -> bool {
    // SAFETY: these two may be called at any time.
    output(|flag| unsafe { ffi::MPI_Initialized(flag) }) != 0 && output(|flag| unsafe { ffi::MPI_Finalized(flag) }) == 0
}

fn place_in(communicator: MPI_Comm) -> (usize, usize) {
    // SAFETY: see the module.
    let [rank, ranks] = unsafe {
        [output(|out| ffi::MPI_Comm_rank(communicator, out)), output(|out| ffi::MPI_Comm_size(communicator, out))]
    };
    (rank as usize, ranks as usize)
}

fn say_last(message: &str) {
    // One write, so that the ranks' lines do not mingle.
    _ = std::io::stderr().write_all(format!("froth: {message}\n").as_bytes());
    // MPICH's launcher drops the output that it has not forwarded when a job ends.
    std::thread::sleep(std::time::Duration::from_millis(200));
}

fn abort(message: &str) -> ! {
    IS_ABORTING.store(true, Ordering::SeqCst);
    say_last(message);
    // SAFETY: see the module.
    unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
    std::process::abort()
}

impl World {
    /// Every rank says whether it starts a runtime or exits, so that none waits for one that has left.
    fn agree(&self, starts: bool) {
        let (rank, ranks) = place_in(self.0);
        let (mine, mut all) = (u8::from(starts), vec![0u8; ranks]);
        // SAFETY: see the module.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            ffi::MPI_Allgather((&raw const mine).cast(), 1, byte, all.as_mut_ptr().cast(), 1, byte, self.0);
        }
        if let Some(other) = all.iter().position(|&theirs| theirs != mine) {
            let [leaver, starter] = if starts { [other, rank] } else { [rank, other] };
            abort(&format!("rank {leaver} has ended its program, while rank {starter} starts another runtime"));
        }
    }
}

extern "C" fn finalize_at_exit() {
    // A rank that exits in mid-run must not wait for the others. Without finalizing, the launcher ends the job.
    if OPEN_TRANSPORTS.load(Ordering::SeqCst) > 0 {
        if !IS_ABORTING.load(Ordering::SeqCst) {
            say_last(&format!("rank {} exits while its runtime is running", super::launcher_rank()));
            // MPICH's launcher would pass a status of 0 on as the job's.
            // SAFETY: neither has a precondition, and unlike `exit`, both may be called from an exit handler.
            unsafe {
                libc::fflush(null_mut());
                libc::_exit(1);
            }
        }
    } else if is_initialized()
        && let Some(world) = OWN_WORLD.try_lock().and_then(|mut world| world.take())
    {
        world.agree(false);
        // SAFETY: see the module; no transport is open.
        unsafe { ffi::MPI_Finalize() };
    }
}

/// Joins the `expected` ranks that a launcher started.
pub(super) fn connect(expected: usize) -> Result<Connection> {
    let mut own_world = OWN_WORLD.lock();
    // SAFETY: see the module; MPI is initialized at most once, under the lock.
    let world = unsafe {
        if output(|flag| ffi::MPI_Initialized(flag)) == 0 {
            output(|level| ffi::MPI_Init_thread(null_mut(), null_mut(), ffi::RSMPI_THREAD_MULTIPLE, level));
            *own_world = Some(World(output(|copy| ffi::MPI_Comm_dup(ffi::RSMPI_COMM_WORLD, copy))));
            libc::atexit(finalize_at_exit);
        }
        ffi::RSMPI_COMM_WORLD
    };
    own_world.iter().for_each(|world| world.agree(true));
    let connection = open(|| world)?;
    if connection.ranks != expected {
        return Err(Error::new(format!(
            "the launcher started {expected} ranks, but MPI sees {}: use the launcher of the MPI library that this program \
             was built with, or give srun an --mpi option",
            connection.ranks
        )));
    }
    Ok(connection)
}

/// Joins the ranks of the caller's communicator, given by its Fortran handle.
///
/// # Safety
/// If MPI is initialized, `handle` names a live intra-communicator.
pub(crate) unsafe fn attach(handle: i32) -> Result<Connection> {
    // SAFETY: the caller's promise; `open` checks that MPI is initialized before it calls this.
    open(|| unsafe { ffi::RSMPI_Comm_f2c(handle) })
}

fn open(parent: impl FnOnce() -> MPI_Comm) -> Result<Connection> {
    if !is_initialized() {
        return Err(Error::new("MPI is not initialized, or is already finalized"));
    }
    // SAFETY: see the module; the thread level is checked before anything else is called.
    let communicator = unsafe {
        if output(|level| ffi::MPI_Query_thread(level)) < ffi::RSMPI_THREAD_MULTIPLE {
            return Err(Error::new(
                "MPI's thread level is too low: froth moves messages from its own threads, so initialize MPI with \
                 MPI_Init_thread and MPI_THREAD_MULTIPLE",
            ));
        }
        let communicator = output(|copy| ffi::MPI_Comm_dup(parent(), copy));
        ffi::MPI_Comm_set_errhandler(communicator, ffi::RSMPI_ERRORS_ARE_FATAL);
        communicator
    };
    let (rank, ranks) = place_in(communicator);
    OPEN_TRANSPORTS.fetch_add(1, Ordering::SeqCst);
    let transport = Mpi { communicator, requests: Vec::new(), purposes: Vec::new(), sent: vec![0; ranks], received: 0 };
    Ok(Connection { rank, ranks, transport: Box::new(transport), on_host: ranks_on_host(communicator, rank) })
}

fn ranks_on_host(communicator: MPI_Comm, rank: usize) -> Vec<(usize, Vec<usize>)> {
    const WORDS: usize = 1 + topology::MAX_CPUS / 64;
    let mut mine = [0u64; WORDS];
    mine[0] = rank as u64;
    topology::allowed_cpus().iter().for_each(|cpu| mine[1 + cpu / 64] |= 1 << (cpu % 64));
    // SAFETY: see the module.
    let all = unsafe {
        let shared = ffi::RSMPI_COMM_TYPE_SHARED;
        let mut host = output(|host| ffi::MPI_Comm_split_type(communicator, shared, 0, ffi::RSMPI_INFO_NULL, host));
        let (mut all, word, count) = (vec![[0u64; WORDS]; place_in(host).1], ffi::RSMPI_UINT64_T, WORDS as c_int);
        ffi::MPI_Allgather(mine.as_ptr().cast(), count, word, all.as_mut_ptr().cast(), count, word, host);
        ffi::MPI_Comm_free(&mut host);
        all
    };
    let cpus = |words: &[u64]| (0..topology::MAX_CPUS).filter(|cpu| words[cpu / 64] >> (cpu % 64) & 1 == 1).collect();
    all.iter().map(|words| (words[0] as usize, cpus(&words[1..]))).collect()
}

enum Purpose {
    /// Keeps frames alive while they are sent.
    Frames(#[expect(dead_code)] Vec<u8>),
    /// One chunk of the transfer with this ticket.
    Chunk(u64),
}

struct Mpi {
    communicator: MPI_Comm,
    requests: Vec<MPI_Request>,
    purposes: Vec<Purpose>,
    /// Counts of frame messages, so that `close` leaves none behind for a later communicator to find.
    sent: Vec<u64>,
    received: u64,
}

// SAFETY: MPI handles may be used by any thread.
unsafe impl Send for Mpi {}

impl Mpi {
    fn start_chunks(&mut self, buffer: Buffer, ticket: u64, start: impl Fn(*mut u8, c_int, *mut MPI_Request) -> c_int) {
        for offset in (0..buffer.len.max(1)).step_by(CHUNK_BYTES) {
            let count = CHUNK_BYTES.min(buffer.len - offset) as c_int;
            self.requests.push(output(|request| start(buffer.ptr.wrapping_add(offset), count, request)));
            self.purposes.push(Purpose::Chunk(ticket));
        }
    }
}

impl Transport for Mpi {
    fn send(&mut self, to: usize, frames: Vec<u8>) {
        let count = c_int::try_from(frames.len()).expect("frames are under 2 GiB");
        // SAFETY: see the module; `purposes` keeps the bytes until the request ends.
        self.requests.push(output(|request| unsafe {
            ffi::MPI_Isend(
                frames.as_ptr().cast(),
                count,
                ffi::RSMPI_UINT8_T,
                to as c_int,
                FRAME_TAG,
                self.communicator,
                request,
            )
        }));
        self.purposes.push(Purpose::Frames(frames));
        self.sent[to] += 1;
    }

    fn receive(&mut self) -> Result<Option<(usize, Vec<u8>)>> {
        // SAFETY: see the module; only this thread receives frames, so it receives the message that it probed.
        unsafe {
            let (mut status, byte) = (zeroed::<ffi::MPI_Status>(), ffi::RSMPI_UINT8_T);
            if output(|found| ffi::MPI_Iprobe(ffi::RSMPI_ANY_SOURCE, FRAME_TAG, self.communicator, found, &mut status))
                == 0
            {
                return Ok(None);
            }
            let (from, count) = (status.MPI_SOURCE, output(|count| ffi::MPI_Get_count(&status, byte, count)));
            let mut frames = vec![0u8; count as usize];
            ffi::MPI_Recv(frames.as_mut_ptr().cast(), count, byte, from, FRAME_TAG, self.communicator, &mut status);
            self.received += 1;
            Ok(Some((from as usize, frames)))
        }
    }

    unsafe fn start_send(&mut self, to: usize, tag: u32, buffer: Buffer, ticket: u64) {
        let communicator = self.communicator;
        // SAFETY: see the module, and the caller's promise.
        self.start_chunks(buffer, ticket, |chunk, count, request| unsafe {
            ffi::MPI_Issend(chunk.cast(), count, ffi::RSMPI_UINT8_T, to as c_int, tag as c_int, communicator, request)
        });
    }

    unsafe fn start_receive(&mut self, from: usize, tag: u32, buffer: Buffer, ticket: u64) {
        let communicator = self.communicator;
        // SAFETY: see the module, and the caller's promise.
        self.start_chunks(buffer, ticket, |chunk, count, request| unsafe {
            ffi::MPI_Irecv(chunk.cast(), count, ffi::RSMPI_UINT8_T, from as c_int, tag as c_int, communicator, request)
        });
    }

    fn finished(&mut self) -> Vec<u64> {
        if self.requests.is_empty() {
            return Vec::new();
        }
        let mut ended = vec![0; self.requests.len()];
        // SAFETY: see the module.
        let count = output(|count| unsafe {
            ffi::MPI_Testsome(
                ended.len() as c_int,
                self.requests.as_mut_ptr(),
                count,
                ended.as_mut_ptr(),
                ffi::RSMPI_STATUSES_IGNORE,
            )
        });
        ended.truncate(count.max(0) as usize);
        ended.sort_unstable();
        let mut tickets = Vec::new();
        for at in ended.into_iter().rev() {
            self.requests.swap_remove(at as usize);
            if let Purpose::Chunk(ticket) = self.purposes.swap_remove(at as usize)
                && !self.purposes.iter().any(|other| matches!(other, Purpose::Chunk(other) if *other == ticket))
            {
                tickets.push(ticket);
            }
        }
        tickets
    }

    fn abort(&mut self, error: &Error) {
        abort(&error.to_string());
    }

    fn close(&mut self) {
        let (mut due, mut summed) = (0u64, 0);
        // SAFETY: see the module; the sum ends before `due` and `sent` are touched again.
        unsafe {
            let (sent, word) = (self.sent.as_ptr().cast(), ffi::RSMPI_UINT64_T);
            let mut sum = output(|request| {
                ffi::MPI_Ireduce_scatter_block(
                    sent,
                    (&raw mut due).cast(),
                    1,
                    word,
                    ffi::RSMPI_SUM,
                    self.communicator,
                    request,
                )
            });
            while summed == 0 {
                ffi::MPI_Test(&mut sum, &mut summed, ffi::RSMPI_STATUS_IGNORE);
                std::thread::yield_now();
            }
        }
        while self.received < due || !self.requests.is_empty() {
            _ = (self.receive(), self.finished());
        }
        // SAFETY: see the module; nothing is in flight.
        unsafe { ffi::MPI_Comm_free(&mut self.communicator) };
        OPEN_TRANSPORTS.fetch_sub(1, Ordering::SeqCst);
    }
}
