//! Rows of a `.npy` file, read as they are needed, so that it need not fit in memory.

use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::header::{Header, Item};
use crate::bytes::Coding;
use crate::{Error, Result};

/// An array of numbers, or of records of numbers.
#[derive(Clone, Debug)]
pub struct Array {
    /// Its file.
    pub path: PathBuf,
    /// Its rows.
    pub length: usize,
    /// The numbers in each.
    pub columns: usize,
    /// The rows that its header states, which are more if it is cut off.
    pub(super) stated_length: u64,
    /// The fields' names, if it holds records.
    pub(super) names: Option<Vec<String>>,
    /// Each field's type, or the one of all columns.
    pub(super) items: Vec<Item>,
    pub(super) row_size: usize,
    /// Whether it is stored column by column, as pandas' `to_numpy` gives it.
    is_by_column: bool,
    start: u64,
}

impl Array {
    /// Opens an array that must be whole.
    pub fn open(path: &Path) -> Result<Self> {
        let array = Self::open_part(path)?;
        match array.stated_length > array.length as u64 {
            true => Err(Error::new(path.display(), "it is cut short")),
            false => Ok(array),
        }
    }

    /// Opens as many rows as the file has.
    pub(super) fn open_part(path: &Path) -> Result<Self> {
        Self::read_header(path).map_err(|error| Error::new(path.display(), error))
    }

    fn read_header(path: &Path) -> std::result::Result<Self, Box<dyn std::error::Error>> {
        let mut file = BufReader::new(File::open(path)?);
        let Header { shape, is_fortran, names, items } = Header::read(&mut file)?;
        let (&stated_length, rest) = shape.split_first().ok_or("it holds one number, not rows")?;
        let width = rest.iter().fold(1u64, |product, &size| product.saturating_mul(size));
        if names.is_some() && width != 1 {
            return Err("its rows are not single records; save it as float32".into());
        }
        let row_size = width.saturating_mul(items.iter().map(|item| item.size as u64).sum());
        if stated_length == 0 || row_size == 0 {
            return Err("it is empty".into());
        }
        let start = file.stream_position()?;
        let length =
            stated_length.min(file.get_ref().metadata()?.len().saturating_sub(start) / row_size);
        let is_by_column = is_fortran && width > 1;
        if length == 0 || (is_by_column && length < stated_length) {
            return Err("it is cut short".into());
        } else if is_by_column && rest.len() > 1 {
            return Err("it is in Fortran order; save np.ascontiguousarray of it".into());
        }
        Ok(Self {
            path: path.into(),
            length: length as usize,
            columns: width as usize * items.len(),
            stated_length,
            names,
            items,
            row_size: row_size as usize,
            is_by_column,
            start,
        })
    }

    /// The bytes of `rows`, one row after another.
    pub(super) fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>> {
        let read = || {
            let (file, mut bytes) = (File::open(&self.path)?, vec![0; rows.len() * self.row_size]);
            if !self.is_by_column {
                file.read_exact_at(&mut bytes, self.start + (rows.start * self.row_size) as u64)?;
                return io::Result::Ok(bytes);
            }
            let size = self.items[0].size;
            let mut cells = vec![0; rows.len() * size];
            for column in 0..self.columns {
                file.read_exact_at(
                    &mut cells,
                    self.start + ((column * self.length + rows.start) * size) as u64,
                )?;
                for (row, cell) in bytes.chunks_mut(self.row_size).zip(cells.chunks(size)) {
                    row[column * size..][..size].copy_from_slice(cell);
                }
            }
            Ok(bytes)
        };
        read().map_err(|error| Error::new(self.path.display(), error))
    }

    /// Each number's type and bytes, in rows as [`Array::bytes`] gives them.
    pub(super) fn cells<'a>(
        &'a self,
        mut bytes: &'a [u8],
    ) -> impl Iterator<Item = (Item, &'a [u8])> {
        self.items
            .iter()
            .cycle()
            .map_while(move |item| Some((*item, bytes.split_off(..item.size)?)))
    }

    /// The numbers of `rows`, one row after another.
    pub fn rows(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        let bytes = self.bytes(rows)?;
        // Feature files are gigabytes of this one type.
        if self.items == [Item { coding: Coding::Float, size: 4, is_big_endian: false, unit: None }]
        {
            return Ok(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect());
        }
        Ok(self
            .cells(&bytes)
            .map(|(item, cell)| item.coding.read(cell, item.is_big_endian) as f32)
            .collect())
    }
}
