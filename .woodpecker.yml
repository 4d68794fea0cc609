when:
  - event: [push, tag]

steps:
  # Steps share only the workspace.
  - name: node
    image: node:24-bookworm
    commands:
      - mkdir -p target && cp -a /usr/local target/node

  - name: checks
    image: rust:1.95-bookworm
    # Docker's default seccomp profile keeps the sandbox's helper from pidfd_getfd.
    privileged: true
    commands:
      - export PATH="$PATH:$PWD/target/node/bin"
      - apt-get update -qq
      - apt-get install -y -qq --no-install-recommends python3 python3-venv
      - bash .ci/run
