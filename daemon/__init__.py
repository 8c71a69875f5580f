"""The robot's program: a synchronous core inside an asyncio shell."""
