//! Names the shared library as `install` does. The number rises when the interface breaks.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libonset.so.0");
}
