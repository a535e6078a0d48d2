//! Which stages share a thread, and where the threads run.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StageName {
    Sequencer,
    Reconstruction,
    PerOrder,
    PerStock,
    Engines,
}

impl StageName {
    pub const ALL: [Self; 5] =
        [Self::Sequencer, Self::Reconstruction, Self::PerOrder, Self::PerStock, Self::Engines];

    pub fn label(self) -> &'static str {
        ["sequencer", "reconstruction", "per_order", "per_stock", "engines"][self as usize]
    }
}

/// The stages, in order, grouped by thread.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "ThreadsKey")]
pub struct Threads(pub(crate) Vec<Vec<StageName>>);

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "\"one\", \"each\", or lists of stages such as \
    [[\"sequencer\", \"reconstruction\"], [\"per_order\", \"per_stock\"], [\"engines\"]]"
)]
enum ThreadsKey {
    Word(String),
    Groups(Vec<Vec<StageName>>),
}

impl Threads {
    pub fn one() -> Self {
        Self(vec![StageName::ALL.into()])
    }

    pub fn each() -> Self {
        Self(StageName::ALL.map(|stage| vec![stage]).into())
    }

    /// The engines and the consumer beside all the rest.
    fn pair() -> Self {
        Self([&StageName::ALL[..4], &StageName::ALL[4..]].map(Vec::from).into())
    }

    /// The sequencer, one thread for each shard's three stages, and the engines.
    fn sharded() -> Self {
        Self(
            [&StageName::ALL[..1], &StageName::ALL[1..4], &StageName::ALL[4..]]
                .map(Vec::from)
                .into(),
        )
    }
}

impl TryFrom<ThreadsKey> for Threads {
    type Error = &'static str;

    fn try_from(key: ThreadsKey) -> Result<Self, &'static str> {
        match key {
            ThreadsKey::Word(word) if word == "one" => Ok(Self::one()),
            ThreadsKey::Word(word) if word == "each" => Ok(Self::each()),
            ThreadsKey::Word(_) => Err("`threads` must be \"one\", \"each\" or lists of stages"),
            ThreadsKey::Groups(groups) => {
                if groups.concat() != StageName::ALL || groups.iter().any(Vec::is_empty) {
                    Err(
                        "name sequencer, reconstruction, per_order, per_stock and engines, in order",
                    )
                } else if groups.len() > 1 && groups[groups.len() - 1].len() > 1 {
                    Err(
                        "engines merge all threads' rows, so with several threads they need their own",
                    )
                } else {
                    Ok(Self(groups))
                }
            }
        }
    }
}

/// What a thread does when it has no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// Keeps the core, for the lowest latency.
    Spin,
    /// Frees the core after a few microseconds.
    Sleep,
}

/// The `[placement]` section. What is left out is chosen to suit the cores there are.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Placement {
    pub threads: Option<Threads>,
    #[serde(deserialize_with = "shard_count")]
    pub shards: Option<std::num::NonZeroU8>,
    pub pin: Option<bool>,
    /// One for each thread: the sequencer's, each shard's in turn, then the engines'.
    pub cores: Option<Vec<usize>>,
    pub wait: Option<Wait>,
}

impl Placement {
    pub(crate) fn shards(&self) -> usize {
        self.shards.map_or(1, |shards| shards.get().into())
    }

    /// `wants_throughput` says that latency does not matter, and that there is a core to spare.
    pub(crate) fn threads(&self, wants_throughput: bool) -> Threads {
        self.threads.clone().unwrap_or_else(|| match self.shards() {
            1 if wants_throughput && self.cores.is_none() => Threads::pair(),
            1 => Threads::one(),
            _ => Threads::sharded(),
        })
    }
}

fn shard_count<'de, D: serde::Deserializer<'de>>(
    value: D,
) -> Result<Option<std::num::NonZeroU8>, D::Error> {
    let count = serde::Deserialize::deserialize(value);
    count.map(Some).map_err(|_| serde::de::Error::custom("`shards` must be from 1 to 255"))
}
