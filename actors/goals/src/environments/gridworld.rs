//! `gridworld`: a walk across a small map that is always the same, for trying strategies at no risk.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use caesar_brain::AttemptReport;
use caesar_config::manifest::Zones;
use caesar_gate::{Catalogue, Effect, NameTaken, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_types::{DecisionId, to_json};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Assessment, Environment, EnvironmentInfo, Episode, Fitness, Goal, NextAction, Verifier};

const MOVE_TOOL: &str = "gridworld_move";
/// `S` is the start, `G` is the end, and `#` is a wall.
const MAP: [&str; 5] = ["S....", ".##..", "...#.", ".#...", "...#G"];
const DIRECTIONS: [(&str, Cell); 4] =
    [("up", (0, -1)), ("down", (0, 1)), ("left", (-1, 0)), ("right", (1, 0))];
const START: Cell = (0, 0);
const END: Cell = (4, 4);

/// x from the left, and y from the top.
type Cell = (isize, isize);

#[derive(Clone, Copy, Default)]
struct Walker {
    cell: Cell,
    move_count: u32,
}

#[derive(Deserialize)]
struct MoveInput {
    moves: Vec<String>,
}

#[derive(Serialize)]
struct MoveResult {
    x: isize,
    y: isize,
    /// The move that hit a wall or the edge.
    #[serde(rename = "blocked")]
    blocked_move: Option<String>,
}

/// A walker for each goal, by its decision id.
#[derive(Clone, Default)]
pub(super) struct Gridworld(Arc<Mutex<HashMap<DecisionId, Walker>>>);

impl Gridworld {
    pub(super) fn register_tool(&self, catalogue: &Catalogue) -> Result<(), NameTaken> {
        let direction = json!({"type": "string", "enum": DIRECTIONS.map(|(name, _)| name)});
        let moves = json!({"type": "array", "items": direction, "minItems": 1, "maxItems": 25});
        let schema = json!({
            "type": "object",
            "properties": {"moves": moves},
            "required": ["moves"],
            "additionalProperties": false,
        });
        let description =
            "Walks one cell for each move, stops at a wall or the edge, and says where you are.";
        catalogue.register(ToolSpec::new(MOVE_TOOL, Effect::Acts, description, schema).opt_in(), self.clone())
    }

    fn walker(&self, goal: &Goal) -> Walker {
        self.0.lock().get(&goal.decision_id).copied().unwrap_or_default()
    }
}

/// The next cell in a direction, or `None` at a wall or the edge.
fn neighbour_cell((x, y): Cell, (dx, dy): Cell) -> Option<Cell> {
    let (x, y) = (x + dx, y + dy);
    let tile = MAP.get(usize::try_from(y).ok()?)?.as_bytes().get(usize::try_from(x).ok()?)?;
    if *tile == b'#' { None } else { Some((x, y)) }
}

/// The fewest moves that lead from `from` to the end.
fn distance_to_end(from: Cell) -> u32 {
    let (mut distances, mut frontier) = (HashMap::from([(END, 0)]), VecDeque::from([END]));
    while let Some(cell) = frontier.pop_front() {
        for next in DIRECTIONS.iter().filter_map(|&(_, offset)| neighbour_cell(cell, offset)) {
            if !distances.contains_key(&next) {
                distances.insert(next, distances[&cell] + 1);
                frontier.push_back(next);
            }
        }
    }
    distances[&from]
}

#[async_trait]
impl Tool for Gridworld {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let no_goal =
            || ToolErrorKind::Invalid.because("this works only within `caesar run --plugin gridworld`");
        let goal = permit.origin().decision_id.goal().ok_or_else(no_goal)?;
        let input: MoveInput = permit.parse()?;
        let (mut walkers, mut blocked) = (self.0.lock(), None);
        let walker = walkers.entry(goal).or_default();
        for direction in input.moves {
            walker.move_count += 1;
            match DIRECTIONS
                .iter()
                .find(|(name, _)| direction == *name)
                .and_then(|&(_, offset)| neighbour_cell(walker.cell, offset))
            {
                Some(next) => walker.cell = next,
                None => {
                    blocked = Some(direction);
                    break;
                }
            }
        }
        Ok(to_json(MoveResult { x: walker.cell.0, y: walker.cell.1, blocked_move: blocked }))
    }
}

#[async_trait]
impl Verifier for Gridworld {
    async fn verify_goal(&self, goal: &Goal, _: &AttemptReport) -> Result<Assessment, ToolError> {
        if !goal.expectations.is_empty() {
            return Ok(Assessment::new(
                NextAction::Fail,
                "gridworld cannot check expectations; they are for `home`",
            ));
        }
        Ok(match self.walker(goal).cell {
            END => Assessment::new(NextAction::Complete, "You are on G."),
            (x, y) => Assessment::new(
                NextAction::Retry,
                format!("You are at x={x}, y={y}, which is not G. Go on from there."),
            ),
        })
    }
}

#[async_trait]
impl Environment for Gridworld {
    fn info(&self) -> EnvironmentInfo {
        EnvironmentInfo {
            name: "gridworld".into(),
            version: "1".into(),
            description: "A walk across a 5x5 map, for trying strategies at no risk.".into(),
            is_simulated: true,
            tools: vec![MOVE_TOOL.into()],
            zones: Zones { primary: Some("grid".into()), ..Zones::default() },
            ..EnvironmentInfo::default()
        }
    }

    async fn encode_task(&self, goal: &Goal) -> Result<String, ToolError> {
        let rules =
            format!("Walk from S to G with {MOVE_TOOL}. # is a wall. S is x=0, y=0, and y grows downward.");
        Ok(format!("{}\n\n{rules}\n{}", goal.text, MAP.join("\n")))
    }

    async fn fitness(&self, goal: &Goal, _: &Episode) -> Result<Fitness, ToolError> {
        let Walker { cell, move_count } = self.walker(goal);
        let (total, remaining) = (f64::from(distance_to_end(START)), f64::from(distance_to_end(cell)));
        let efficiency = (total - remaining) / f64::from(move_count.max(1));
        Ok([("progress".into(), 1.0 - remaining / total), ("efficiency".into(), efficiency)].into())
    }

    fn end_goal(&self, goal: &Goal) {
        self.0.lock().remove(&goal.decision_id);
    }
}
