from .data.dataset import Dataset as Dataset
from .data.discretise import discretise as discretise
from .data.reading import read as read
from .errors import InputError as InputError
from .graphs.classes import count_dags as count_dags
from .graphs.classes import equivalence_class as equivalence_class
from .graphs.classes import equivalent as equivalent
from .graphs.classes import sample_dags as sample_dags
from .graphs.comparison import compare as compare
from .graphs.graph import Graph as Graph
from .graphs.reading import read_graph as read_graph
from .graphs.separation import d_separated as d_separated
from .graphs.separation import open_path as open_path
from .independence.undirected import graphical_model as graphical_model
from .network.graph_check import check_graph as check_graph
from .network.learning import learn as learn
from .network.loading import load as load
from .network.network import Network as Network
from .pathway.fitting import fit_pathway as fit_pathway
from .pathway.ranking import rank_pathways as rank_pathways
from .reports.writing import write_report as write_report
from .scores.catalogue import score as score
from .searches.api import search as search
from .simulation.api import simulate as simulate

__version__: str
