//! Rows of a `.npy` file, read as they are needed, so that features need not fit in memory.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, NpyHeader, Order};

/// Turns a file's bytes into floats.
type Convert = fn(&[u8]) -> Vec<f32>;

#[derive(Clone, Debug)]
pub struct Array {
    pub path: PathBuf,
    pub length: usize,
    pub columns: usize,
    start: u64,
    item: usize,
    convert: Convert,
}

fn convert<const N: usize>(bytes: &[u8], item: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(item).collect()
}

impl Array {
    pub fn open(path: &Path) -> Result<Self> {
        Self::read_header(path).with_context(|| path.display().to_string())
    }

    fn read_header(path: &Path) -> Result<Self> {
        let mut file = BufReader::new(File::open(path)?);
        let header = NpyHeader::from_reader(&mut file)
            .map_err(|_| anyhow::anyhow!("it is not a .npy file"))?;
        let DType::Plain(kind) = header.dtype() else { bail!("it holds records, not numbers") };
        let (item, convert): (usize, Convert) = match kind.to_string().as_str() {
            "<f2" => (2, |bytes| convert(bytes, |item| half::f16::from_le_bytes(item).into())),
            "<f4" => (4, |bytes| convert(bytes, f32::from_le_bytes)),
            "<f8" => (8, |bytes| convert(bytes, |item| f64::from_le_bytes(item) as f32)),
            "<i2" => (2, |bytes| convert(bytes, |item| i16::from_le_bytes(item).into())),
            "<i4" => (4, |bytes| convert(bytes, |item| i32::from_le_bytes(item) as f32)),
            "<i8" => (8, |bytes| convert(bytes, |item| i64::from_le_bytes(item) as f32)),
            "|i1" => (1, |bytes| convert(bytes, |item| i8::from_le_bytes(item).into())),
            "|u1" | "|b1" => (1, |bytes| convert(bytes, |[item]| item.into())),
            other => bail!("its type, {other}, is not read; save it as float32"),
        };
        let Some((&length, rest)) = header.shape().split_first() else {
            bail!("it holds one number, not rows")
        };
        let columns = rest.iter().fold(1u64, |product, &size| product.saturating_mul(size));
        ensure!(length > 0 && columns > 0, "it is empty");
        ensure!(
            header.order() == Order::C || columns == 1,
            "it is in Fortran order; save np.ascontiguousarray of it"
        );
        let start = file.stream_position()?;
        let bytes = length.saturating_mul(columns).saturating_mul(item as u64);
        ensure!(file.get_ref().metadata()?.len() - start >= bytes, "it is cut short");
        Ok(Self {
            path: path.into(),
            length: length as usize,
            columns: columns as usize,
            start,
            item,
            convert,
        })
    }

    pub fn rows(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        let mut bytes = vec![0; rows.len() * self.columns * self.item];
        let offset = self.start + (rows.start * self.columns * self.item) as u64;
        let read = File::open(&self.path).and_then(|file| file.read_exact_at(&mut bytes, offset));
        read.with_context(|| self.path.display().to_string())?;
        Ok((self.convert)(&bytes))
    }
}
