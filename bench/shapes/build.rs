fn main() {
    let include = "../../src/c/include";
    cc::Build::new().include(include).file("src/adapter.c").compile("adapter");
    for watched in ["src/adapter.c", include] {
        println!("cargo::rerun-if-changed={watched}");
    }
}
