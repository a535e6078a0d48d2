//! The expression language.

use crate::FunctionConfig;
use crate::error::Result;

pub struct Functions(Vec<FunctionConfig>);

impl Functions {
    pub fn new(functions: &[FunctionConfig]) -> Result<Self> {
        Ok(Self(functions.to_vec()))
    }
}
