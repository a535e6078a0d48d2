fn main() {
    // Without a name of its own, a program would remember the path that it was linked from.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtickweir.so");
    println!("cargo::rerun-if-changed=build.rs");
}
