//! Both programs, as their users run them.

mod arrays;
mod data;
mod programs;
mod run;
mod shipped;
mod train;
