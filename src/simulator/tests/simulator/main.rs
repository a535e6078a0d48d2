mod figures;
mod files;
mod publishing;
mod shapes;
