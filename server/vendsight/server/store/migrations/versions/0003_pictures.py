"""Products that sell through, and the state of each one's pictures."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("sells_through", "wants_views"):
        op.add_column("products", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("products", sa.Column("edition", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("products", sa.Column("needs", sa.Text()))
    op.add_column("products", sa.Column("samples", sa.JSON()))
    op.execute("UPDATE products SET edition = 1, wants_views = true WHERE id IN (SELECT product FROM photos)")
