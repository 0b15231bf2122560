"""Calling models: directly where a provider is an OpenAI-compatible URL, else through litellm."""
