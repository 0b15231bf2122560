"""Gaia's habitats, and what they have been asked."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "members",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("member", sa.Text, nullable=False),
        if_not_exists=True,
    )
    op.create_table(
        "asks",
        sa.Column("habitat_id", sa.String, primary_key=True),
        sa.Column("task_id", sa.String, primary_key=True),
        sa.Column("user_id", sa.String),
        sa.Column("is_operator", sa.Boolean, nullable=False),
        sa.Column("letter", sa.Text),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("is_final", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        if_not_exists=True,
    )
