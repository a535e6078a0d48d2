//! `ASOF JOIN`, in place of DataFusion's.
//!
//! DataFusion sorts both sides with an unstable sort, so which of two quotes of one millisecond a
//! trade gets is chance. Here the last to arrive wins, and nothing that is in order is sorted.

mod index;
mod join;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchemaRef, Result};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    AsOfJoin, Expr, ExprSchemable, Extension, LogicalPlan, UserDefinedLogicalNode,
    UserDefinedLogicalNodeCore,
};
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use index::Side;
use join::AsOfExec;
use std::fmt;
use std::sync::Arc;

#[derive(Debug)]
pub(crate) struct Planner;

/// Carries an optimised join past DataFusion's physical planner to ours.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Node(AsOfJoin);

/// Whether it matches on whole numbers, as times and dates are.
fn is_ours(join: &AsOfJoin) -> bool {
    use DataType::*;
    let kind = join.match_condition.left.get_type(join.left.schema());
    matches!(kind, Ok(Timestamp(..) | Date32 | Time64(_) | Int32 | Int64))
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = plan.clone().transform_up_with_subqueries(|node| {
            Ok(match node {
                LogicalPlan::AsOfJoin(join) if is_ours(&join) => {
                    Transformed::yes(LogicalPlan::Extension(Extension {
                        node: Arc::new(Node(join)),
                    }))
                }
                other => Transformed::no(other),
            })
        })?;
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)]);
        planner.create_physical_plan(&plan.data, session).await
    }
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(Node(join)) = node.as_any().downcast_ref() else { return Ok(None) };
        let side = |at: usize, plan: &LogicalPlan, keys: Vec<&Expr>, time: &Expr| -> Result<_> {
            let physical = |expr| {
                create_physical_expr(expr, plan.schema(), session.execution_props(), context)
            };
            let keys = keys.into_iter().map(physical).collect::<Result<_>>()?;
            Ok(Side { input: inputs[at].clone(), keys, time: physical(time)? })
        };
        let (left_keys, right_keys) = join.on.iter().map(|(left, right)| (left, right)).unzip();
        let condition = &join.match_condition;
        let left = side(0, &join.left, left_keys, &condition.left)?;
        let right = side(1, &join.right, right_keys, &condition.right)?;
        Ok(Some(Arc::new(AsOfExec::new(left, right, condition.op))))
    }
}

impl UserDefinedLogicalNodeCore for Node {
    fn name(&self) -> &str {
        "AsOf"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0.left, &self.0.right]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.0.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        LogicalPlan::AsOfJoin(self.0.clone()).expressions()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("AsOf")
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        match LogicalPlan::AsOfJoin(self.0.clone()).with_new_exprs(exprs, inputs)? {
            LogicalPlan::AsOfJoin(join) => Ok(Self(join)),
            _ => unreachable!("a node keeps its kind"),
        }
    }
}
