//! Both programs, as their users run them.

mod arrays;
mod blame;
mod data;
mod field;
mod logs;
mod outputs;
mod programs;
mod recorder;
mod run;
mod scan;
mod service;
mod shipped;
mod train;
