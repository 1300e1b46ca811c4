//! Random bytes, and buffers that end at a page which faults when touched.
#![allow(dead_code)]

/// A small seeded generator.
pub struct Rng(pub u64);

impl Rng {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 ^ self.0 >> 29).wrapping_mul(0xbf58476d1ce4e5b9).rotate_left(32)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    /// Any bit pattern, an everyday value or a special one.
    pub fn float(&mut self) -> f32 {
        const SPECIAL: [f32; 9] =
            [0.0, -0.0, f32::NAN, f32::INFINITY, -f32::INFINITY, 0.5, 2.5, 65520.0, 1e-40];
        match self.below(4) {
            0 => f32::from_bits(self.next() as u32),
            1 => SPECIAL[self.below(SPECIAL.len())],
            _ => (self.below(4001) as f32 - 2000.0) / 6.0,
        }
    }
}

/// Where a buffer touches its guard pages.
#[derive(Clone, Copy, Debug)]
pub enum Against {
    /// It ends this many bytes before a guard.
    End(usize),
    Start,
}

/// Every way to place a buffer. The gaps give every misalignment that a length does not.
pub const PLACES: [Against; 5] =
    [Against::End(0), Against::Start, Against::End(1), Against::End(2), Against::End(7)];

/// Lengths around every vector and block width.
pub fn lengths() -> impl Iterator<Item = usize> {
    (1..70).chain([127, 128, 129, 255, 256, 257, 290, 529])
}

/// Pages between two guard pages.
pub struct Arena {
    start: *mut u8,
    size: usize,
}

const CANARY: u8 = 0xa5;

impl Arena {
    pub fn new() -> Arena {
        // A multiple of every platform's page size.
        let page = 1 << 16;
        let size = 2 * page;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping, of which the middle is made accessible. It is never unmapped.
        unsafe {
            let base =
                libc::mmap(std::ptr::null_mut(), size + 2 * page, libc::PROT_NONE, flags, -1, 0);
            assert_eq!(libc::mprotect(base.add(page), size, libc::PROT_READ | libc::PROT_WRITE), 0);
            Arena { start: base.add(page).cast(), size }
        }
    }

    fn all(&mut self) -> &mut [u8] {
        // SAFETY: `new` mapped these pages for reading and writing, and they are never unmapped.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.size) }
    }

    fn offset(&self, len: usize, place: Against) -> usize {
        match place {
            Against::End(gap) => self.size - gap - len,
            Against::Start => 0,
        }
    }

    fn margins(&self, at: usize, len: usize) -> [std::ops::Range<usize>; 2] {
        [at.saturating_sub(64)..at, at + len..self.size.min(at + len + 64)]
    }

    /// Copies bytes to a place, with canaries on both sides, and returns their address.
    pub fn put(&mut self, bytes: &[u8], place: Against) -> *mut u8 {
        let at = self.offset(bytes.len(), place);
        for margin in self.margins(at, bytes.len()) {
            self.all()[margin].fill(CANARY);
        }
        self.all()[at..][..bytes.len()].copy_from_slice(bytes);
        self.start.wrapping_add(at)
    }

    /// Reads back the `len` bytes at a place, and checks that the canaries around them are intact.
    pub fn get(&mut self, len: usize, place: Against) -> Vec<u8> {
        let at = self.offset(len, place);
        for margin in self.margins(at, len) {
            assert!(
                self.all()[margin].iter().all(|&byte| byte == CANARY),
                "a kernel wrote outside its run"
            );
        }
        self.all()[at..][..len].to_vec()
    }
}

pub fn bytes_of(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

/// The bits of each float, with one pattern for every NaN.
pub fn canonical(values: impl IntoIterator<Item = f32>) -> Vec<u32> {
    values
        .into_iter()
        .map(|value| if value.is_nan() { f32::NAN } else { value }.to_bits())
        .collect()
}

pub fn floats_of(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks::<4>().0.iter().map(|chunk| f32::from_ne_bytes(*chunk))
}
