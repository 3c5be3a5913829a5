//! The native half of Deaths.java, in Rust. It panics as the environment's PANIC says.
use std::hint::black_box;

#[inline(never)]
fn literal() {
    panic!("the ledger is closed");
}

#[inline(never)]
fn formatted(row: usize) {
    panic!("row {row} is past the end");
}

#[inline(never)]
fn indexed(rows: &[u32], row: usize) -> u32 {
    rows[row]
}

#[inline(never)]
fn unwrapped(text: &str) -> u32 {
    text.parse().unwrap()
}

#[inline(never)]
fn dropping() {
    let rows = black_box(vec![1, 2]);
    formatted(rows[1]);
}

#[no_mangle]
pub extern "system" fn Java_Deaths_die(_env: usize, _class: usize, _way: usize) {
    let way: &str = Box::leak(std::env::var("PANIC").unwrap().into_boxed_str());
    if way.starts_with("caught-") {
        let _ = black_box(std::panic::catch_unwind(|| formatted(black_box(7))));
    }
    match way.trim_start_matches("caught-") {
        "literal" => literal(),
        "formatted" => formatted(black_box(41)),
        "indexed" => drop(black_box(indexed(black_box(&[1, 2, 3]), black_box(5)))),
        "unwrapped" => drop(black_box(unwrapped(black_box("x")))),
        "dropping" => dropping(),
        _ => drop(black_box(std::panic::catch_unwind(|| std::process::abort()))),
    }
    black_box(0);
}
