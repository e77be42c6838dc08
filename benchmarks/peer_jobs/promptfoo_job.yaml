prompts: ["{{question}}"]
providers: [openai:chat:gpt-4o-mini]
defaultTest:
  options:
    provider: openai:chat:gpt-4o
  assert:
    - type: llm-rubric
      value: "The answer agrees with: {{reference}}"
tests: file://variables.jsonl
