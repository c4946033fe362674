# A patch for every machine: talosctl patch machineconfig --patch @registries.yaml
# Credentials for the mirror go in the machine configuration, under machine.registries.config."MIRROR".auth.
machine:
  registries:
    mirrors:
      quay.io:
        endpoints:
        - https://mirror.test
        skipFallback: true
      registry.test:
        endpoints:
        - https://mirror.test
        skipFallback: true
    config:
      mirror.test:
        tls:
          ca: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJlVENDQVNDZ0F3SUJBZ0lVR0l4cDJHdFJOTlp2NHBicFg0eFVwelZma0Qwd0NnWUlLb1pJemowRUF3SXcKR3pFWk1CY0dBMVVFQXhNUWNtVnNiV2x5Y205eUlHeGhZaUJEUVRBZUZ3MHlOakV5TWpVeE56VTJNamxhRncweQpOakV5TWpjeE9EVTJNamxhTUJzeEdUQVhCZ05WQkFNVEVISmxiRzFwY25KdmNpQnNZV0lnUTBFd1dUQVRCZ2NxCmhrak9QUUlCQmdncWhrak9QUU1CQndOQ0FBUlZ3NmNLUzUrRFZRUFN0b0dVaDFIMG0vakFkRlZhK0xYenY0WWYKT2JhcXFmWk10a0N1RVBYRXJTWnJQSFg1bk5vNWdVV0k5SkszYmpKWXl0ZzVpdUg1bzBJd1FEQU9CZ05WSFE4QgpBZjhFQkFNQ0FvUXdEd1lEVlIwVEFRSC9CQVV3QXdFQi96QWRCZ05WSFE0RUZnUVVqK1cybkR2REZVbm8yV05yCjdkV3VGUDliUHM0d0NnWUlLb1pJemowRUF3SURSd0F3UkFJZ1d6M0NEbFpuYzFNVnNXVDF4VHQzRHI5NWhlcGwKR0ZxSVdCV0JmQ2tuNzk4Q0lGOVgyekZWazhLM0VjMjdUTlo2RkliZHg3TnRueVhYckVqTUF4SDRUSU1jCi0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
