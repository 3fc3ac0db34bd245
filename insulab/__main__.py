from insulab.cli import main

main()
