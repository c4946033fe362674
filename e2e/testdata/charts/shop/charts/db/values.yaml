image: {repository: postgres, tag: 16}
