"""A local AWS, from moto, that holds each call of a node against the policies of its role."""

import ast
import fnmatch
import io
import re
import threading
from contextlib import contextmanager

import boto3
from moto.core.models import MockAWS
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

from tests.helpers import ROOT

REGION, ACCOUNT = "us-west-2", "123456789012"
_S3_ACTIONS = {"GET": "s3:GetObject", "PUT": "s3:PutObject", "DELETE": "s3:DeleteObject"}


class Aws:
    """A caller whose access key is a role's name has that role. Any other may do anything."""

    def __init__(self):
        self.calls, self.refused = {}, set()  # actions, each with its latest resource
        self.has_quota = True
        self._statements = {}
        self._moto = DomainDispatcherApplication(create_backend_app)

    def client(self, service):
        keys = {"aws_access_key_id": "owner", "aws_secret_access_key": "secret"}
        return boto3.client(service, REGION, endpoint_url=self.endpoint, **keys)

    def environment(self, caller):
        return {
            "AWS_ACCESS_KEY_ID": caller,
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def deploy_roles(self, bucket=""):
        self.client("cloudformation").create_stack(
            StackName="polynas",
            TemplateBody=(ROOT / "cluster/aws-roles.yaml").read_text(),
            Parameters=[{"ParameterKey": "Bucket", "ParameterValue": bucket}],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        iam = self.client("iam")
        for role in (each["RoleName"] for each in iam.list_roles()["Roles"]):
            names = iam.list_role_policies(RoleName=role)["PolicyNames"]
            policies = (iam.get_role_policy(RoleName=role, PolicyName=each) for each in names)
            # moto gives some as a dict, and some as a dict's text.
            documents = (ast.literal_eval(str(each["PolicyDocument"])) for each in policies)
            self._statements[role] = [x for each in documents for x in each["Statement"]]

    def machines(self, kind):
        wanted = [{"Name": "instance-type", "Values": [kind]}]
        groups = self.client("ec2").describe_instances(Filters=wanted)["Reservations"]
        return [each for group in groups for each in group["Instances"]]

    def allows(self, role, action, resource):
        return any(
            each["Effect"] == "Allow"
            and _matches(action, each["Action"])
            and _matches(resource, each["Resource"])
            for each in self._statements[role]
        )

    @Request.application
    def __call__(self, request):
        signed = re.search(r"=([\w-]+)/\d+/[\w-]+/(\w+)/", request.headers["Authorization"])
        caller, service = signed.groups()
        body = request.get_data()
        if caller in self._statements:
            needed = set(_permissions(service, request))
            self.calls |= dict(needed)
            if lacking := {each for each in needed if not self.allows(caller, *each)}:
                self.refused |= lacking
                return _error("UnauthorizedOperation", f"not authorized to perform {lacking}")
            if ("ec2:RunInstances", "*") in needed and not self.has_quota:
                return _error("VcpuLimitExceeded", "more vCPU capacity than your limit of 0")
        request.environ["wsgi.input"] = io.BytesIO(body)
        return Response.from_app(self._moto, request.environ)


@contextmanager
def local_aws():
    aws = Aws()
    server = make_server("127.0.0.1", 0, aws, threaded=True)
    aws.endpoint = f"http://127.0.0.1:{server.port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield aws
    finally:
        server.shutdown()
        MockAWS().reset()


def _permissions(service, request):
    """Actions with their resources, and those that AWS's manual says an argument brings in."""
    if service == "s3":
        is_listing = "list-type" in request.args
        action = "s3:ListBucket" if is_listing else _S3_ACTIONS[request.method]
        yield action, f"arn:aws:s3:::{request.path.strip('/')}"
        return
    form = request.form
    yield f"{service}:{form.get('Action') or request.headers['X-Amz-Target']}", "*"
    if (image := form.get("ImageId", "")).startswith("resolve:ssm:"):
        yield "ssm:GetParameters", f"arn:aws:ssm:{REGION}::parameter{image.split(':')[2]}"
    if profile := form.get("IamInstanceProfile.Name"):
        yield "iam:PassRole", f"arn:aws:iam::{ACCOUNT}:role/{profile}"  # the two share a name
    if "TagSpecification.1.ResourceType" in form:
        yield "ec2:CreateTags", "*"


def _matches(name, patterns):
    patterns = [patterns] if isinstance(patterns, str) else patterns
    return any(fnmatch.fnmatchcase(name, each) for each in patterns)


def _error(code, message):
    error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Response(f"<Response><Errors>{error}</Errors></Response>", 403)
