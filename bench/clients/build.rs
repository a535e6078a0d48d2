fn main() {
    let include = "../../src/c/include";
    cc::Build::new().include(include).file("src/reader.c").compile("reader_c");
    cc::Build::new()
        .include(include)
        .cpp(true)
        .std("c++17")
        .file("src/reader.cpp")
        .compile("reader_cpp");
    for watched in ["src/reader.c", "src/reader.cpp", include] {
        println!("cargo::rerun-if-changed={watched}");
    }
}
