mod built_in;
mod cases;
mod configuration;
mod inputs;
mod model;
mod output;
mod support;
