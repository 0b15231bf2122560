"""The calls that evaluations make to models."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "model_calls",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("key", sa.String),
        sa.Column("run_id", sa.String, nullable=False),
        sa.Column("model", sa.String, nullable=False),
        sa.Column("spend", sa.Text, nullable=False),
        sa.Column("reply", sa.Text),
        sa.Column("started_at", sa.Double, nullable=False),
        if_not_exists=True,
    )
    for column in ("key", "run_id"):
        op.create_index(f"ix_model_calls_{column}", "model_calls", [column], if_not_exists=True)
