mod cases;
mod conversion;
mod fuzz;
mod guards;
mod logging;
mod plant;
mod q;
mod tickerplant;
