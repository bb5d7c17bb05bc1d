//! The backward pass. candle adds each gradient to fresh zeros, and gives it back only as a copy.
//! For wide layers that is most of what a step moves through memory, so theirs go round it.

use std::cell::RefCell;
use std::collections::HashMap;

use candle_core::{Result, Tensor, TensorId};

use super::{sum, values};

/// The terms of each variable's gradient.
type Terms = HashMap<TensorId, Vec<Vec<f32>>>;

thread_local! {
    /// Those so far, while this thread is in [`gradients`].
    static TAKEN: RefCell<Option<Terms>> = const { RefCell::new(None) };
}

/// Keeps a variable's gradient for [`gradients`]. Any other is given back, for candle.
pub(super) fn divert(input: &Tensor, gradient: Vec<f32>) -> Option<Vec<f32>> {
    TAKEN.with_borrow_mut(|taken| {
        let Some(taken) = taken.as_mut().filter(|_| input.is_variable()) else {
            return Some(gradient);
        };
        taken.entry(input.id()).or_default().push(gradient);
        None
    })
}

/// The gradient of each tensor; `None` for a constant, or if `loss` does not depend on it.
pub fn gradients<'a>(
    loss: &Tensor,
    tensors: impl Iterator<Item = &'a Tensor>,
) -> Result<Vec<Option<Vec<f32>>>> {
    TAKEN.set(Some(HashMap::new()));
    let store = loss.backward();
    let (mut taken, store) = (TAKEN.take().expect("passes do not nest"), store?);
    let gradient = |tensor: &Tensor| {
        let stock = store.get(tensor).filter(|_| tensor.is_variable()).map(values).transpose()?;
        Ok(sum(taken.remove(&tensor.id()).into_iter().flatten().chain(stock)))
    };
    tensors.map(gradient).collect()
}
