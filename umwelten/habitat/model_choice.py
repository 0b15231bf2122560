"""Which model a Habitat uses: that of the flags, of config.json or of the environment, in this order."""

from umwelten.core.models.choice import Choice, Wish, choose_model
from umwelten.habitat.work_directory import WorkDirectory

NO_FLAGS = Wish("the command", None, None)


def model_choice(directory: WorkDirectory, flags: Wish) -> Choice:
    config, environ, prefix = directory.config(), directory.environ(), directory.env_prefix
    configured = Wish(directory.config_file.name, config.default_provider, config.default_model)
    in_environment = Wish("the environment", environ.get(f"{prefix}_PROVIDER"), environ.get(f"{prefix}_MODEL"))
    return choose_model([flags, configured, in_environment], environ)


def vision_model(directory: WorkDirectory) -> str | None:
    environ = directory.environ()
    provider, name = (environ.get(f"{directory.env_prefix}_VISION_{part}") for part in ("PROVIDER", "MODEL"))
    return f"{provider}:{name}" if provider and name else name
