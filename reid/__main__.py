from reid.cli.main import main

main()
