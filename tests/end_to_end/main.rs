//! Both programs, as their users run them.

mod arrays;
mod data;
mod field;
mod logs;
mod programs;
mod run;
mod service;
mod shipped;
mod train;
