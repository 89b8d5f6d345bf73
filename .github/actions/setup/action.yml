name: Set up beanpole
description: Downloads a release of beanpole, verifies its checksum, and puts it on the PATH.

inputs:
  version:
    description: The release's tag, such as v0.2.0.
    required: true
  repository:
    description: The OWNER/NAME that publishes it. The default is the one that `uses` names.
  sha256:
    description: The SHA-256 of the release's SHA256SUMS. With it, a release that was replaced is refused.

runs:
  using: composite
  steps:
    - shell: bash
      env:
        VERSION: ${{ inputs.version }}
        REPOSITORY: ${{ inputs.repository || github.action_repository }}
        SHA256: ${{ inputs.sha256 }}
      run: bash "$GITHUB_ACTION_PATH/install.sh"
