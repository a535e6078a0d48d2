mod figures;
mod publishing;
mod shapes;
