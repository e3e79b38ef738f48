"""Alembic's entry point. The server hands it an open transaction."""

from alembic import context

from vendsight.server.store.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
