// Iterators, closures and generics, which an optimised build inlines many deep.
use std::collections::BTreeMap;

struct Row {
    size: u64,
}

impl From<&u8> for Row {
    fn from(byte: &u8) -> Row {
        Row { size: u64::from(*byte) * 3 }
    }
}

#[inline(never)]
fn tally<T: Iterator<Item = Row>, const STEP: usize>(rows: T) -> u64 {
    let mut counts = BTreeMap::new();
    rows.step_by(STEP).for_each(|row| *counts.entry(row.size).or_insert(0u64) += 1);
    counts.iter().map(|(size, count)| size * count).sum()
}

#[no_mangle]
pub unsafe extern "C" fn total(bytes: *const u8, length: usize) -> u64 {
    let rows = std::slice::from_raw_parts(bytes, length).iter().map(Row::from);
    tally::<_, 2>(rows.filter(|row| row.size % 5 != 0))
}
