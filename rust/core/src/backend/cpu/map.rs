//! Spreads the tiles of a loop that has no reduction over threads.

use super::tile::Grid;
use super::tiled_loop::TiledLoop;
use super::worker::Worker;
use crate::runtime::pool;

/// Runs a loop that takes about as long as moving `work` bytes, and returns the threads used.
///
/// # Safety
///
/// The operands are in main memory, keep L2 and S4, and are claimed (S2).
pub(super) unsafe fn run(tiled: &TiledLoop, work: usize) -> usize {
    let grid = Grid::over_kept(tiled.plan, tiled.tile);
    let tiles = grid.len();
    let threads = pool::threads_for(tiles, work);
    pool::for_each(threads, tiles, &|tiles| {
        let mut worker = Worker::new(tiled);
        let mut corner = tiled.origin();
        grid.seek(&mut corner, tiles.start);
        for _ in tiles {
            let (rows, cols) = tiled.extent(&corner, tiled.plan.rows());
            // SAFETY: the operands are claimed, and the pool gives each tile to one thread.
            unsafe { worker.tile(&corner, rows, cols, |_, _| ()) };
            grid.advance(&mut corner);
        }
        worker.flush();
    });
    threads
}
