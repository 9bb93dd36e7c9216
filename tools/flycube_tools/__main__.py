from flycube_tools.cli import main

main()
