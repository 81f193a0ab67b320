"""The ChemTrans schema: its operations, and its argument keys beside their proto fields."""

OPERATIONS = (
    "add", "settemp", "yield", "wash", "filter", "evaporate", "dry", "distill",
    "extract", "transfer", "reflux", "recrystallize", "quench", "column", "triturate", "partition",
)  # fmt: skip

# Notation key -> field of `Reagent`, in the order that the notation writes them.
REAGENT_FIELDS = {
    "name": "name",
    "volume": "volume",
    "mole": "amount",
    "mass": "mass",
    "concentration": "concentration",
    "note": "note",
    "temperature": "temperature",
    "speed": "speed",
    "batch:each": "batch_each",
    "batch:total": "batch_total",
    "equivalent": "equivalents",
}

# The values of a reagent's `type` key: a class, where every other value is words of the text.
REAGENT_TYPES = ("pure", "mixture")

# Notation key -> field of `Operation`, in the order that the notation writes them.
OPERATION_FIELDS = {
    "N/A": "cue",
    "pressure": "pressure",
    "temperature": "temperature",
    "time": "time",
    "speed": "speed",
    "phase": "phase",
    "appearance": "appearance",
    "yield": "yield_percent",
    "mass(yield)": "yield_mass",
    "reagent(adsorbent)": "adsorbent",
    "reagent(eluent)": "eluent",
    "reagent1": "source",
    "reagent2": "destination",
}

# Keys that make sense for one operation only.
OWNERS = {
    "appearance": "yield",
    "yield": "yield",
    "mass(yield)": "yield",
    "reagent(adsorbent)": "column",
    "reagent(eluent)": "column",
    "reagent1": "transfer",
    "reagent2": "transfer",
}
