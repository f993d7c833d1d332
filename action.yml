name: sandbox verify
description: Run the base's checks on a pull request, inside a fence
inputs:
  base:
    description: The revision whose sandbox.toml judges the checkout
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  arguments:
    description: More flags for `sandbox verify`
    default: ""
runs:
  using: composite
  steps:
    - name: Build sandbox
      shell: bash
      # Not in the checkout, whose own cargo and rustup settings are the pull request's.
      working-directory: ${{ github.action_path }}
      run: |
        cargo install --locked --path . --root "$RUNNER_TEMP/sandbox"
        echo "$RUNNER_TEMP/sandbox/bin" >>"$GITHUB_PATH"
    - name: Let it make user namespaces
      shell: bash
      run: |
        if [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ]; then
          sed "s#/usr/bin/sandbox#$RUNNER_TEMP/sandbox/bin/sandbox#" "$GITHUB_ACTION_PATH/packaging/apparmor" |
            sudo apparmor_parser --replace
        fi
        sandbox check
    - name: Verify
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
