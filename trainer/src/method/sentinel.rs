//! The fault head. It has a small trunk of its own, because the body learns to overlook the very
//! gains and turns that it must notice.

use anyhow::Result;
use candle_core::Tensor;
use onset::Weights;

use super::Plan;
use crate::batch::Batch;
use crate::network::{Dropout, Trunk};
use crate::ops;
use crate::optimiser::Optimiser;
use crate::parameters::{Parameters, initial};
use crate::random::generator;
use crate::workshop::Stage;

pub fn loss(plan: &Plan, parameters: &Parameters, batch: &Batch) -> Result<Tensor> {
    let trunk =
        Trunk { name: "sentinel", shape: &plan.shape.sentinel, parameters, chunks: &batch.chunks };
    let summary = trunk.apply(&batch.tensor()?, None, Dropout::NONE)?;
    Ok(ops::logistic(&parameters.linear("fault", &summary)?, &batch.targets)?)
}

pub fn train(plan: &Plan) -> Result<Weights> {
    let recipe =
        &format!("{:?}", (&plan.shape.sentinel, plan.steps.sentinel, plan.settings.augment));
    let optimiser = Optimiser { weight_decay: 0.05, ..Optimiser::default() };
    let stage = Stage {
        name: "sentinel",
        recipe,
        steps: plan.steps.sentinel,
        cost: Plan::SENTINEL_COST,
        optimiser,
        is_trained: &|_| true,
    };
    let weights = initial(
        &plan.shape.sentinel_tensors(),
        &mut generator(plan.workshop.seed, "sentinel weights", 0),
    );
    plan.workshop.descend(&stage, weights, |parameters, random| {
        loss(plan, parameters, &plan.sampler.faulty(random)?)
    })
}
