"""Who is calling, and what a project's `auth` lets them reach. docs/auth.md has the rules."""
