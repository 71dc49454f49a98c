from trephine.cli.main import main

main()
