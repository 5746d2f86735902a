//! An adapter in Rust, for the text protocol. Put a call to your own code in `dbscan`.
//!
//!     rustc -O adapter.rs -o adapter
//!     dbscan-spec conform --protocol text -- ./adapter

use std::error::Error;
use std::io::{read_to_string, stdin, stdout, BufWriter, Write};

/// One label for each point; `None` is noise.
fn dbscan(points: &[Vec<f64>], eps: f64, min_pts: usize) -> Vec<Option<usize>> {
    let n = points.len();
    let near = |p: usize, q: usize| {
        let squares = points[p].iter().zip(&points[q]).map(|(a, b)| (a - b) * (a - b));
        squares.sum::<f64>() <= eps * eps
    };
    let core: Vec<bool> = (0..n)
        .map(|p| (0..n).filter(|&q| near(p, q)).take(min_pts).count() == min_pts)
        .collect();
    let mut labels = vec![None; n];
    for seed in 0..n {
        if !core[seed] || labels[seed].is_some() {
            continue;
        }
        labels[seed] = Some(seed); // Clusters may have any names.
        let mut stack = vec![seed];
        while let Some(p) = stack.pop() {
            for q in 0..n {
                if labels[q].is_none() && near(p, q) {
                    labels[q] = Some(seed);
                    if core[q] {
                        stack.push(q);
                    }
                }
            }
        }
    }
    labels
}

fn main() -> Result<(), Box<dyn Error>> {
    let input = read_to_string(stdin())?;
    let mut words = input.split_whitespace();
    let mut next = || words.next().ok_or("expected n d eps min_pts, then n lines of d numbers");
    let (n, d): (usize, usize) = (next()?.parse()?, next()?.parse()?);
    let (eps, min_pts): (f64, usize) = (next()?.parse()?, next()?.parse()?);
    let mut points = vec![vec![0.0; d]; n];
    for coordinate in points.iter_mut().flatten() {
        *coordinate = next()?.parse()?;
    }
    let mut output = BufWriter::new(stdout());
    for label in dbscan(&points, eps, min_pts) {
        writeln!(output, "{}", label.map_or(-1, |name| name as i64))?;
    }
    Ok(output.flush()?)
}
